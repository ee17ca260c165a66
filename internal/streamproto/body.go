package streamproto

import (
	"cmp"
	"errors"
	"io"

	"github.com/hotbay/hotbay/internal/leaf/archive"
)

// WriteBody sends what write produces as Data frames, and then an End with its error.
// So a reader can tell a whole body from part of one. It returns write's error too.
func WriteBody(w io.Writer, write func(io.Writer) error) error {
	body := &bodyWriter{w, make([]byte, headerSize, archive.BufferSize)}
	err := write(body)
	sent := cmp.Or(body.flush(), SendEnd(w, err))
	return cmp.Or(err, sent)
}

type bodyWriter struct {
	to    io.Writer
	frame []byte
}

func (b *bodyWriter) Write(p []byte) (written int, err error) {
	for err == nil && written < len(p) {
		n := min(len(p)-written, cap(b.frame)-len(b.frame))
		b.frame = append(b.frame, p[written:written+n]...)
		written += n
		if len(b.frame) == cap(b.frame) {
			err = b.flush()
		}
	}
	return written, err
}

func (b *bodyWriter) flush() error {
	frame := b.frame
	b.frame = b.frame[:headerSize]
	return writeFrame(b.to, Data, frame)
}

// ReadBody passes a body to read, and then awaits its End.
func ReadBody(r io.Reader, read func(io.Reader) error) error {
	body := &bodyReader{frame: &Frame{from: r}}
	if err := read(body); err != nil {
		return err
	}
	// Only the end of an archive may be left.
	_, err := io.CopyN(io.Discard, body, MaxMessage)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return cmp.Or(err, errors.New("data has come after the end"))
}

type bodyReader struct {
	frame *Frame
	err   error
}

func (b *bodyReader) Read(p []byte) (int, error) {
	for b.err == nil && b.frame.left == 0 {
		if b.frame, b.err = Next(b.frame.from); b.err == nil && b.frame.Type != Data {
			b.err = cmp.Or(b.frame.Outcome(), io.EOF)
		}
	}
	if b.err != nil {
		return 0, b.err
	}
	return b.frame.Read(p)
}
