package archive

import (
	"archive/tar"
	"errors"
	"io"
	"strconv"
	"strings"
)

// listedSize is the PAX record with the size of a file whose content is left out.
const listedSize = "HOTBAY.size"

func (e Entry) listHeader() *tar.Header {
	h := e.header()
	h.Size = 0
	h.PAXRecords = map[string]string{listedSize: strconv.FormatInt(e.Size, 10)}
	return h
}

// ReadList visits the entries of an archive that [Selection.List] has asked for, until visit
// returns false. A sender that does not know List sends everything, and ReadList passes over the rest.
func ReadList(r io.Reader, visit func(Entry) bool) error {
	entries := tar.NewReader(r)
	for {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		e := entryOf(h)
		if size, err := strconv.ParseInt(h.PAXRecords[listedSize], 10, 64); err == nil {
			e.Size = size
		}
		if err := e.Check(); err != nil {
			return err
		} else if !strings.Contains(string(e.Name), "/") && !visit(e) {
			return nil
		}
	}
}
