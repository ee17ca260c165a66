package remote

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/terminal"
	"github.com/hotbay/hotbay/internal/streamproto"
)

// acknowledgeEvery is a part of [streamproto.InputBuffer], so that a client need not pause.
const acknowledgeEvery = streamproto.InputBuffer / 4

// input is a task's stdin or terminal. One stream at a time writes to it.
type input struct {
	file    *os.File
	streams api.Streams
	// over ends when the task's processes are gone.
	over context.Context

	// turn is held for each write, which ends at once when its stream is ousted.
	turn sync.Mutex
	// taken counts the latest client's bytes, and ended is true once that has sent its end.
	taken int64
	ended bool

	mu     sync.Mutex
	client string
	// oust ends the latest stream, with the client that takes its place.
	oust context.CancelCauseFunc
}

var errReplaced = errors.New("another client has the input")

// serve serves an input stream. It lets the client close that, so that the last frame
// is not lost among those that are still coming.
func (in *input) serve(stream *streamproto.Channel) {
	hello, err := streamproto.Receive[streamproto.Hello](stream)
	if err != nil {
		return
	}
	ctx, end := context.WithCancelCause(in.over)
	defer end(nil)
	go func() {
		select {
		case <-ctx.Done():
			in.sayWhy(stream, context.Cause(ctx))
		case <-stream.Closed():
			end(streamproto.ErrBroken)
		}
	}()
	if taken, ok := in.takeOver(hello, end); !ok {
		end(errReplaced)
	} else if streamproto.Send(stream, streamproto.Taken{Bytes: taken}) == nil {
		end(in.receive(ctx, stream))
	}
	_, _ = io.Copy(io.Discard, stream)
}

func (in *input) sayWhy(stream *streamproto.Channel, why error) {
	switch {
	case errors.Is(why, errReplaced):
		_ = streamproto.Send(stream, streamproto.Taken{Replaced: true}) // the client may be gone
	case errors.Is(why, streamproto.ErrBroken):
		_ = stream.Close()
	default:
		_ = streamproto.SendEnd(stream, nil)
	}
}

// takeOver ousts the latest stream, and returns how much the task has had from this client.
func (in *input) takeOver(hello streamproto.Hello, oust context.CancelCauseFunc) (taken int64, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	same := hello.Client == in.client
	if hello.Resume && !same && in.client != "" {
		return 0, false
	}
	if in.oust != nil && same {
		in.oust(streamproto.ErrBroken)
	} else if in.oust != nil {
		in.oust(errReplaced)
	}
	in.client, in.oust = hello.Client, oust
	in.turn.Lock()
	defer in.turn.Unlock()
	if !same {
		in.taken, in.ended = 0, false
	}
	return in.taken, true
}

// receive returns why it can take no more.
func (in *input) receive(ctx context.Context, stream *streamproto.Channel) error {
	buffer := make([]byte, 16<<10)
	for {
		frame, err := streamproto.Next(stream)
		switch {
		case err != nil:
		case frame.Type == streamproto.Data:
			_, err = io.CopyBuffer(inputWriter{ctx, in, stream}, frame, buffer)
		case frame.Type == streamproto.JSON:
			err = in.resize(frame)
		default:
			err = errors.Join(frame.Outcome(), in.end(ctx))
		}
		if err != nil {
			return err
		}
	}
}

func (in *input) resize(frame *streamproto.Frame) error {
	window, err := streamproto.Decode[api.Window](frame)
	if err != nil || in.streams.Terminal == nil || window.Check() != nil {
		return err
	}
	return terminal.Resize(in.file, window.Rows, window.Cols)
}

// inTurn calls write, unless the stream has been ousted. The end of ctx interrupts it.
func (in *input) inTurn(ctx context.Context, write func() error) error {
	in.turn.Lock()
	defer in.turn.Unlock()
	if err := context.Cause(ctx); err != nil {
		return err
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = in.file.SetWriteDeadline(time.Now()) // it may be closed
	})
	err := write()
	if !stop() {
		<-interrupted
		_ = in.file.SetWriteDeadline(time.Time{})
	}
	return err
}

// end gives a terminal two Ctrl-Ds, since the first may only finish a line.
func (in *input) end(ctx context.Context) error {
	return in.inTurn(ctx, func() (err error) {
		switch {
		case in.ended || !in.streams.Stdin:
		case in.streams.Terminal == nil:
			err = in.file.Close()
		default:
			_, err = io.WriteString(in.file, terminal.EndOfFile+terminal.EndOfFile)
		}
		in.ended = err == nil
		return err
	})
}

// inputWriter passes one stream's data to the task, and acknowledges it.
type inputWriter struct {
	ctx    context.Context
	in     *input
	stream io.Writer
}

func (w inputWriter) Write(p []byte) (n int, _ error) {
	var taken int64
	err := w.in.inTurn(w.ctx, func() (err error) {
		n = len(p)
		if w.in.streams.Stdin {
			n, err = w.in.file.Write(p)
		}
		w.in.taken += int64(n)
		taken = w.in.taken
		return err
	})
	if err == nil && taken/acknowledgeEvery != (taken-int64(n))/acknowledgeEvery {
		err = streamproto.Send(w.stream, streamproto.Taken{Bytes: taken})
	}
	return n, err
}
