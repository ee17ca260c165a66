package streams

import (
	"io"

	"github.com/hotbay/hotbay/internal/streamproto"
)

// Offsets are places in a task's stdout and stderr. A negative one counts back from the end.
type Offsets struct{ Stdout, Stderr int64 }

// Follow copies a task's output from those offsets on, until the task has ended. It closes
// the stream. Each writer is told where in the task's output the bytes are, so that a
// caller can go on from there after [ErrBroken]. Its first write is empty, and says where
// the output starts.
func Follow(stream io.ReadWriteCloser, from Offsets, stdout, stderr io.WriterAt) error {
	defer stream.Close()
	if err := streamproto.Send(stream, streamproto.Offsets(from)); err != nil {
		return err
	}
	start, err := streamproto.Receive[streamproto.Offsets](stream)
	if err != nil {
		return err
	}
	writers := map[streamproto.Type]io.Writer{
		streamproto.Stdout: io.NewOffsetWriter(stdout, start.Stdout),
		streamproto.Stderr: io.NewOffsetWriter(stderr, start.Stderr),
	}
	for _, w := range writers {
		if _, err := w.Write(nil); err != nil {
			return err
		}
	}
	buffer := make([]byte, 32<<10)
	for {
		frame, err := streamproto.Next(stream)
		if err != nil {
			return err
		} else if writers[frame.Type] == nil {
			return frame.Outcome()
		} else if _, err := io.CopyBuffer(writers[frame.Type], frame, buffer); err != nil {
			return err
		}
	}
}
