package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
)

// BufferSize is how much of a file is moved at a time.
const BufferSize = 128 << 10

// Failures collects the errors of single files, so that the others can still be moved.
type Failures struct {
	first error
	count int
}

// Add ignores nil.
func (f *Failures) Add(err error) {
	if err == nil {
		return
	}
	if f.count == 0 {
		f.first = err
	}
	f.count++
}

// Err is nil if there was none.
func (f *Failures) Err() error {
	if f.count > 1 {
		return fmt.Errorf("%w (and %d more)", f.first, f.count-1)
	}
	return f.first
}

// Writer writes an archive.
type Writer struct {
	// Skipped has the files that could not be opened.
	Skipped Failures

	tar    *tar.Writer
	buffer []byte
}

// NewWriter returns a writer, which the caller must close.
func NewWriter(w io.Writer) *Writer {
	return &Writer{tar: tar.NewWriter(w), buffer: make([]byte, BufferSize)}
}

// Add writes an item. A file that grows meanwhile is sent as it was when it was opened.
func (w *Writer) Add(item Item) error {
	if item.Kind != File {
		return w.tar.WriteHeader(item.header())
	} else if item.listed {
		return w.tar.WriteHeader(item.listHeader())
	}
	file, size, err := item.Open()
	if err != nil {
		w.Skipped.Add(err)
		return nil
	}
	defer file.Close()
	item.Size = size
	if err := w.tar.WriteHeader(item.header()); err != nil {
		return err
	}
	n, err := io.CopyBuffer(w.tar, io.LimitReader(file, size), w.buffer)
	if err == nil && n < size {
		return fmt.Errorf("%q has shrunk while it was read", item.Name)
	}
	return err
}

// Close ends the archive, and returns an error if anything was skipped.
func (w *Writer) Close() error { return errors.Join(w.tar.Close(), w.Skipped.Err()) }

// Source visits items, and stops at the first error. It may be called more than once.
type Source func(visit func(Item) error) error

// Listed is a source of those items.
func Listed(items []Item) Source {
	return func(visit func(Item) error) (err error) {
		for i := 0; err == nil && i < len(items); i++ {
			err = visit(items[i])
		}
		return err
	}
}

// Total fails past the limits of a transfer.
func (s Source) Total() (total Total, _ error) {
	err := s(func(item Item) error { return total.Add(item.Entry) })
	return total, err
}

// WriteAll writes a whole archive.
func WriteAll(to io.Writer, source Source) error {
	w := NewWriter(to)
	if err := source(w.Add); err != nil {
		return err
	}
	return w.Close()
}
