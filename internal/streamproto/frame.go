// Package streamproto is what the two ends of a stream agree on. Package streams has
// the framework's end, and package remote the executor's.
//
// Each stream is a [Channel] of the SSH connection that the executor has dialled. All
// kinds but ssh carry frames: a byte for the type, four for the length, and the payload.
package streamproto

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/archive"
)

// Type is a frame's first byte.
type Type byte

// The types of frame.
const (
	// JSON has a message, whose type follows from its place in the stream.
	JSON Type = 'j'
	// Data is part of an input or of a body.
	Data Type = 'd'
	// Stdout and Stderr are parts of the output.
	Stdout Type = '1'
	Stderr Type = '2'
	// End is the last frame of its sender. Its payload is an error's text, or empty.
	End Type = 'e'
)

const (
	headerSize = 5
	// MaxMessage is the largest payload of JSON or End.
	MaxMessage = 16 << 10
	// InputBuffer is how much input a client may send ahead of [Taken].
	InputBuffer = 256 << 10
)

// ErrBroken means that a stream was lost before its end. Another may succeed.
var ErrBroken = errors.New("the connection to the job was lost")

func broken(err error) error {
	if err == nil {
		return nil
	}
	return ErrBroken // the cause is that of the nearest hop, and says nothing more
}

// Message is the payload of a JSON frame.
type Message interface {
	Offsets | Hello | Taken | api.Window | PutHeader | archive.Total
}

// Offsets opens an output stream, and is the executor's answer too. In the request, a
// negative offset counts back from the end.
type Offsets struct {
	Stdout int64 `json:"stdout"`
	Stderr int64 `json:"stderr"`
}

// Hello opens an input stream. The latest client has the input.
type Hello struct {
	// Client is the same on each stream of one client.
	Client string `json:"client"`
	// Resume is true after its first, so that it does not take the input back from another.
	Resume bool `json:"resume,omitzero"`
}

// Taken answers [Hello], and then acknowledges input.
type Taken struct {
	// Bytes is how much the task has had from this client, on all its streams.
	Bytes int64 `json:"bytes"`
	// Replaced means that another client has the input now.
	Replaced bool `json:"replaced,omitzero"`
}

// PutHeader opens a put stream.
type PutHeader struct {
	// Dir is made if need be. A relative path is within the task's folder.
	Dir   archive.Path  `json:"dir,omitzero"`
	Total archive.Total `json:"total"`
}

// Write sends a frame in one call, so frames from several goroutines do not mix.
func Write(w io.Writer, t Type, payload []byte) error {
	return writeFrame(w, t, append(make([]byte, headerSize, headerSize+len(payload)), payload...))
}

// writeFrame takes a payload that follows room for the header.
func writeFrame(w io.Writer, t Type, frame []byte) error {
	frame[0] = byte(t)
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-headerSize))
	_, err := w.Write(frame)
	return broken(err)
}

// Send writes a message.
func Send[M Message](w io.Writer, message M) error {
	data, _ := json.Marshal(message) // plain data always encodes
	return Write(w, JSON, data)
}

// SendEnd writes the last frame, with outcome's text if it is an error.
func SendEnd(w io.Writer, outcome error) error {
	if outcome == nil {
		return Write(w, End, nil)
	}
	return Write(w, End, fmt.Appendf(nil, "%.2000s", outcome))
}

// Frame is one whose payload has yet to be read. Read all of it before the next frame.
type Frame struct {
	Type Type
	from io.Reader
	left int64
}

// Next reads a frame's header.
func Next(r io.Reader) (*Frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, broken(err)
	}
	return &Frame{Type(header[0]), r, int64(binary.BigEndian.Uint32(header[1:]))}, nil
}

// Read reads the payload.
func (f *Frame) Read(p []byte) (int, error) {
	if f.left == 0 {
		return 0, io.EOF
	}
	n, err := f.from.Read(p[:min(int64(len(p)), f.left)])
	f.left -= int64(n)
	if n > 0 {
		return n, nil
	}
	return 0, broken(err)
}

func (f *Frame) small() ([]byte, error) {
	if f.left > MaxMessage {
		return nil, fmt.Errorf("a message of %d bytes has come, and the limit is %d", f.left, MaxMessage)
	}
	return io.ReadAll(f)
}

// Outcome reads a frame where only End may come, and returns its sender's error.
func (f *Frame) Outcome() error {
	if f.Type != End {
		return fmt.Errorf("a frame of type %q has come out of turn", f.Type)
	}
	text, err := f.small()
	if err == nil && len(text) > 0 {
		return errors.New(string(text))
	}
	return err
}

// ReceiveEnd is Next and then Outcome.
func ReceiveEnd(r io.Reader) error {
	f, err := Next(r)
	if err != nil {
		return err
	}
	return f.Outcome()
}

// Decode reads a frame as a message. An End in its place gives its error, or else [io.EOF].
func Decode[M Message](f *Frame) (message M, _ error) {
	if f.Type != JSON {
		if err := f.Outcome(); err != nil {
			return message, err
		}
		return message, io.EOF
	}
	data, err := f.small()
	if err == nil {
		err = json.Unmarshal(data, &message)
	}
	return message, err
}

// Receive is Next and then Decode.
func Receive[M Message](r io.Reader) (message M, _ error) {
	f, err := Next(r)
	if err != nil {
		return message, err
	}
	return Decode[M](f)
}
