package streams

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/streamproto"
)

// ErrReplaced means that another client has attached to the task's input.
var ErrReplaced = errors.New("another client has taken over the job's input")

// Input is one client's input to a task. It outlives its streams: if one is lost, the
// next goes on where the task had got to, so no byte is lost or repeated.
//
// Write, Close and Resize may be called at any time, beside one call of Send.
type Input struct {
	hello streamproto.Hello

	mu      sync.Mutex
	changed *sync.Cond
	// pending has been written and not acknowledged. It starts at offset taken.
	pending []byte
	taken   int64
	window  api.Window
	// closed is true after Close, and refused once the task takes no more.
	closed, refused bool
}

// NewInput returns an input that has no stream yet.
func NewInput() *Input {
	in := &Input{hello: streamproto.Hello{Client: rand.Text()}}
	in.changed = sync.NewCond(&in.mu)
	return in
}

// update changes the input's state, and wakes whoever waits for that.
func (in *Input) update(change func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	change()
	in.changed.Broadcast()
}

// Write blocks while the task is far behind. It fails once the task takes no more.
func (in *Input) Write(p []byte) (written int, _ error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for written < len(p) {
		switch room := streamproto.InputBuffer - len(in.pending); {
		case in.closed || in.refused:
			return written, io.ErrClosedPipe
		case room == 0:
			in.changed.Wait()
		default:
			n := min(room, len(p)-written)
			in.pending = append(in.pending, p[written:written+n]...)
			written += n
			in.changed.Broadcast()
		}
	}
	return written, nil
}

// Close ends the task's input, after what has been written. A terminal gets Ctrl-D.
func (in *Input) Close() error {
	in.update(func() { in.closed = true })
	return nil
}

// Resize changes the size of the task's terminal.
func (in *Input) Resize(window api.Window) { in.update(func() { in.window = window }) }

// Send carries the input over a stream, and closes that. It returns nil once the task
// takes no more input. After [ErrBroken], call it again with another stream.
func (in *Input) Send(stream io.ReadWriteCloser) error {
	var sending sync.WaitGroup
	defer sending.Wait()
	defer stream.Close()
	err := streamproto.Send(stream, in.hello)
	if err == nil {
		err = in.receive(stream)
	}
	if err == nil {
		in.hello.Resume = true
		s := &sender{offset: in.taken} // only this goroutine changes that
		defer in.update(func() { s.over = true })
		sending.Go(func() { in.send(stream, s) })
	}
	for err == nil {
		err = in.receive(stream)
	}
	if errors.Is(err, ErrBroken) {
		return err
	}
	in.update(func() { in.refused = true })
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// receive takes one acknowledgement.
func (in *Input) receive(stream io.Reader) error {
	taken, err := streamproto.Receive[streamproto.Taken](stream)
	if err != nil {
		return err
	} else if taken.Replaced {
		return ErrReplaced
	}
	in.update(func() {
		n := taken.Bytes - in.taken
		if n < 0 || n > int64(len(in.pending)) {
			err = fmt.Errorf("the task has had %d bytes of input, which does not fit what was sent", taken.Bytes)
			return
		}
		in.pending, in.taken = in.pending[n:], taken.Bytes
	})
	return err
}

// sender is how far one stream has got.
type sender struct {
	offset int64
	window api.Window
	// ended is true once it has sent the end, and over when the stream is no longer used.
	ended, over bool
}

// send writes frames until the stream fails or is over.
func (in *Input) send(stream io.Writer, s *sender) {
	for {
		frame, payload, ok := in.next(s)
		if !ok || streamproto.Write(stream, frame, payload) != nil {
			return
		}
	}
}

// next waits until there is something to send.
func (in *Input) next(s *sender) (frame streamproto.Type, payload []byte, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for ; !s.over && s.offset >= in.taken; in.changed.Wait() {
		switch data := in.pending[s.offset-in.taken:]; {
		case s.window != in.window:
			s.window = in.window
			payload, _ = json.Marshal(s.window) // plain data always encodes
			return streamproto.JSON, payload, true
		case len(data) > 0:
			s.offset += int64(len(data))
			return streamproto.Data, data, true
		case in.closed && !s.ended:
			s.ended = true
			return streamproto.End, nil, true
		}
	}
	return 0, nil, false
}
