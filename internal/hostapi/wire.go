package hostapi

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/strictjson"
	"github.com/hotbay/hotbay/internal/streamproto"
)

const (
	maxRequestSize = 1 << 20
	maxAnswerSize  = 32 << 20
)

// Request is the one line that a framework sends on an [api.StreamAdmin]. It sets one
// of the fields after Admin, each of which stands for that method of [Host].
type Request struct {
	Version int `json:"version"`
	// User is who has asked. Unless the framework vouches for them as an Admin, the
	// host must have them among its owners.
	User  string `json:"user"`
	Admin bool   `json:"admin,omitzero"`

	Cordon       *CordonOf `json:"cordon,omitzero"`
	Uncordon     string    `json:"uncordon,omitzero"`
	History      string    `json:"history,omitzero"`
	Reserve      *Reserve  `json:"reserve,omitzero"`
	Unreserve    string    `json:"unreserve,omitzero"`
	Reservations bool      `json:"reservations,omitzero"`
	Reclaim      *Reclaim  `json:"reclaim,omitzero"`
}

// CordonOf has the arguments of [Host.Cordon].
type CordonOf struct {
	Device string `json:"device"`
	How    Cordon `json:"how"`
}

// Answer is the executor's one line. It has an Error, or else the result of the request's method.
type Answer struct {
	Error string `json:"error,omitzero"`
	// Denied is true if the error is that the user is no owner.
	Denied bool `json:"denied,omitzero"`

	Cordoned     Cordoned     `json:"cordoned,omitzero"`
	History      History      `json:"history,omitzero"`
	Reserved     Reserved     `json:"reserved,omitzero"`
	Reservations Reservations `json:"reservations,omitzero"`
	Reclaiming   Reclaiming   `json:"reclaiming,omitzero"`
}

// Ask is the framework's side. After an error, the host may still have acted.
func Ask(stream io.ReadWriter, request Request) (answer Answer, _ error) {
	request.Version = api.Version
	if err := json.NewEncoder(stream).Encode(request); err != nil {
		return answer, fmt.Errorf("%w: %w", streamproto.ErrBroken, err)
	}
	if err := json.NewDecoder(io.LimitReader(stream, maxAnswerSize)).Decode(&answer); err != nil {
		return answer, fmt.Errorf("%w: %w", streamproto.ErrBroken, err)
	}
	return answer, nil
}

// Serve is the executor's side. It refuses a field that it does not know.
func Serve(stream io.ReadWriter, answer func(Request) Answer) {
	var request Request
	line, err := bufio.NewReader(io.LimitReader(stream, maxRequestSize)).ReadBytes('\n')
	if err == nil {
		err = strictjson.Unmarshal(line, api.Version, &request)
	}
	var result Answer
	if err == nil {
		result = answer(request)
	} else {
		result.Error = "the executor cannot read the request: " + err.Error()
	}
	_ = json.NewEncoder(stream).Encode(result) // the framework may have hung up
}
