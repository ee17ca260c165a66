package remote

import (
	"cmp"

	"github.com/hotbay/hotbay/internal/runner/sandbox"
	"github.com/hotbay/hotbay/internal/streamproto"
)

// outputChunk is the most that one reader holds of a task's output.
const outputChunk = 16 << 10

// cursor is one reader's place in one of a task's two files.
type cursor struct {
	file   string
	frame  streamproto.Type
	offset int64
}

// sendOutput serves an output stream.
func sendOutput(stream *streamproto.Channel, printed *sandbox.Printed) {
	_ = streamproto.SendEnd(stream, follow(stream, printed)) // the client may be gone
}

func follow(stream *streamproto.Channel, printed *sandbox.Printed) error {
	from, err := streamproto.Receive[streamproto.Offsets](stream)
	if err != nil {
		return err
	}
	stdout, stderr := &cursor{"stdout", streamproto.Stdout, from.Stdout}, &cursor{"stderr", streamproto.Stderr, from.Stderr}
	if err := cmp.Or(stdout.seek(printed), stderr.seek(printed)); err != nil {
		return err
	} else if err := streamproto.Send(stream, streamproto.Offsets{Stdout: stdout.offset, Stderr: stderr.offset}); err != nil {
		return err
	}
	for {
		grown, complete := printed.Watch()
		more := false
		for _, c := range []*cursor{stdout, stderr} {
			left, err := c.send(stream, printed)
			if err != nil {
				return err
			}
			more = more || left
		}
		if more {
			continue
		} else if complete {
			return nil
		}
		select {
		case <-grown:
		case <-stream.Closed():
			return streamproto.ErrBroken
		}
	}
}

// seek resolves an offset that counts back from the end.
func (c *cursor) seek(printed *sandbox.Printed) error {
	if c.offset >= 0 {
		return nil
	}
	size, err := printed.Size(c.file)
	c.offset = max(size+c.offset, 0)
	return err
}

// send sends the next chunk, if there is one, and says whether any is left.
func (c *cursor) send(stream *streamproto.Channel, printed *sandbox.Printed) (left bool, _ error) {
	size, err := printed.Size(c.file)
	if err != nil || size <= c.offset {
		return false, err
	}
	chunk := make([]byte, min(size-c.offset, outputChunk))
	n, err := printed.ReadAt(c.file, chunk, c.offset)
	if err != nil {
		return false, err
	}
	c.offset += int64(n)
	return c.offset < size, streamproto.Write(stream, c.frame, chunk[:n])
}
