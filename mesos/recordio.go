package mesos

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/hotbay/hotbay/mesos/internal/elide"
)

// MaxFrameSize is the largest record, in bytes, that a [Stream] reads whole.
const MaxFrameSize = 16 << 20

// ErrFrameTooLarge means that a record exceeded the reader's limit. The stream
// is still good.
var ErrFrameTooLarge = errors.New("the RecordIO frame is too large")

// WriteRecord writes one RecordIO frame: the record's length in decimal, a
// newline, and the record.
func WriteRecord(w io.Writer, record []byte) error {
	_, err := fmt.Fprintf(w, "%d\n%s", len(record), record)
	return err
}

// RecordReader splits a RecordIO stream into JSON records.
type RecordReader struct {
	r     *bufio.Reader
	limit int
}

// NewRecordReader returns a reader that holds at most limit bytes of a record,
// whatever length the stream announces.
func NewRecordReader(r io.Reader, limit int) *RecordReader {
	return &RecordReader{bufio.NewReader(r), limit}
}

// Next returns the next record, or [io.EOF] if the stream ends between records.
//
// A record over the limit is consumed, and gives [ErrFrameTooLarge] together
// with the record with its long strings made blank, or with nil if even that is
// too large. So one huge task can be refused by name and disturb no other.
func (r *RecordReader) Next() ([]byte, error) {
	line, err := r.r.ReadSlice('\n')
	if errors.Is(err, io.EOF) && len(line) == 0 {
		return nil, io.EOF
	} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, cutShort(err)
	}
	size, notNumber := strconv.ParseUint(string(line[:len(line)-1]), 10, 63)
	if err != nil || notNumber != nil {
		return nil, fmt.Errorf("RecordIO: %.24q is not a length", line)
	}
	if size > uint64(r.limit) {
		short := elide.NewBuffer(r.limit)
		if _, err := io.CopyN(short, r.r, int64(size)); err != nil {
			return nil, cutShort(err)
		}
		return short.Bytes(), fmt.Errorf("%w: %d bytes, and the limit is %d", ErrFrameTooLarge, size, r.limit)
	}
	record := make([]byte, size)
	if _, err := io.ReadFull(r.r, record); err != nil {
		return nil, cutShort(err)
	}
	return record, nil
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("RecordIO: %w", err)
}
