package streamproto

import (
	"cmp"
	"encoding/json"
	"io"

	"github.com/hotbay/hotbay/internal/leaf/archive"
)

// Get is the client's side of a get stream. It lets the extractor accept only what was
// selected, and closes the stream. progress may be nil.
func Get(stream io.ReadWriteCloser, selection archive.Selection, extractor *archive.Extractor, progress Progress) error {
	defer stream.Close()
	if err := selection.Check(); err != nil {
		return err
	}
	if err := WriteBody(stream, func(body io.Writer) error { return json.NewEncoder(body).Encode(selection) }); err != nil {
		return err
	}
	total, err := Receive[archive.Total](stream)
	if err != nil {
		return err
	}
	extractor.Accept = selection.Has
	return ReadBody(stream, func(body io.Reader) error {
		return extractor.Extract(io.TeeReader(body, progress.Meter(total.Bytes)))
	})
}

// Put is the sender's side of a put stream, and returns once the receiver has written
// everything. It closes the stream. progress may be nil.
func Put(stream io.ReadWriteCloser, dir archive.Path, source archive.Source, progress Progress) error {
	defer stream.Close()
	total, err := source.Total()
	if err != nil {
		_ = SendEnd(stream, err) // the caller hears of it in any case
		return err
	}
	answer := make(chan error, 1)
	go func() {
		err := ReceiveEnd(stream)
		answer <- err
		if err != nil {
			_ = stream.Close() // the rest need not be sent
		}
	}()
	sent := Send(stream, PutHeader{dir, total})
	if sent == nil {
		sent = WriteBody(stream, func(body io.Writer) error {
			return archive.WriteAll(io.MultiWriter(body, progress.Meter(total.Bytes)), source)
		})
	}
	return cmp.Or(<-answer, sent)
}

// Progress is told how many bytes of a transfer have been moved.
type Progress func(done, total int64)

// Meter returns a writer that reports what it is given. p may be nil.
func (p Progress) Meter(total int64) io.Writer {
	if p == nil {
		return io.Discard
	}
	return &meter{report: p, total: total}
}

type meter struct {
	report      Progress
	done, total int64
}

func (m *meter) Write(p []byte) (int, error) {
	m.done += int64(len(p))
	m.report(min(m.done, m.total), m.total) // an archive has headers too
	return len(p), nil
}
