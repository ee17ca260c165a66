package jobs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

// maxAnswer has room for a full history, and for the devices of any cluster.
const maxAnswer = 256 << 20

// ErrNoScheduler means that a request was not even sent.
var ErrNoScheduler = errors.New("cannot reach the scheduler")

// UnreachableError is [ErrNoScheduler] with the details.
type UnreachableError struct {
	Address string
	// Cause is not wrapped: a broken pipe here is not the one that ends a command quietly.
	Cause    error
	HasToken bool
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("%s at %s: %s", ErrNoScheduler, e.Address, e.Cause)
}

func (*UnreachableError) Unwrap() error { return ErrNoScheduler }

// transport sends requests to one scheduler, and reads its answers.
type transport struct {
	address, origin, token string
	http                   *http.Transport
	maxAnswer              int64
}

// do is a GET if there is no body.
func (t *transport) do(ctx context.Context, path string, body []byte) ([]byte, error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	return t.read(t.send(ctx, method, path, nil, bytes.NewReader(body)))
}

func post[Body any](ctx context.Context, t *transport, path string, body Body) ([]byte, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return t.do(ctx, path, data)
}

func (t *transport) send(ctx context.Context, method, path string, header http.Header, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, t.origin+path, body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoScheduler, err)
	}
	maps.Copy(req.Header, header)
	if t.token != "" {
		req.Header.Set("Authorization", "Bearer "+t.token)
	}
	var sent atomic.Bool
	trace := &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}
	resp, err := t.http.RoundTrip(req.WithContext(httptrace.WithClientTrace(ctx, trace)))
	if err != nil && !sent.Load() {
		return nil, &UnreachableError{Address: t.address, Cause: err, HasToken: t.token != ""}
	} else if err != nil {
		// Not wrapped: a broken pipe here is not the one that ends a command quietly.
		return nil, fmt.Errorf("no answer from the scheduler at %s: %s", t.address, err.Error())
	}
	return resp, nil
}

// read returns an answer's body, or its refusal.
func (t *transport) read(resp *http.Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, t.maxAnswer+1))
	if int64(len(data)) > t.maxAnswer {
		return nil, fmt.Errorf("the answer from %s is too large: the limit is %d MiB", t.address, t.maxAnswer>>20)
	} else if resp.StatusCode < http.StatusMultipleChoices {
		return data, err
	}
	refusal := &Refusal{Status: resp.StatusCode}
	_ = json.Unmarshal(data, refusal) // a proxy may have answered
	refusal.Message = cmp.Or(refusal.Message, t.address+" answered "+resp.Status)
	return nil, refusal
}

func decode[Document any](data []byte, err error) (answer Document, _ error) {
	if err == nil {
		err = json.Unmarshal(data, &answer)
	}
	return answer, err
}
