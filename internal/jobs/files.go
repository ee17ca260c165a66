package jobs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"net/http"
	"strings"

	"github.com/hotbay/hotbay/internal/leaf/archive"
)

// MaxManifestSize is the largest body of POST /v1/files, in bytes.
const MaxManifestSize = 32 << 20

// Sum is a SHA-256, as sha256sum prints it.
type Sum string

// SumOf reads a hash from [sha256.New].
func SumOf(h hash.Hash) Sum { return Sum(hex.EncodeToString(h.Sum(nil))) }

// IsValid reports whether s has the form of a sum.
func (s Sum) IsValid() bool {
	return len(s) == 2*sha256.Size && strings.Trim(string(s), "0123456789abcdef") == ""
}

// File is one line of a manifest, which is the body of POST /v1/files.
type File struct {
	archive.Entry
	// Sum is that of a file's content.
	Sum Sum `json:"sha256,omitzero"`
}

// Check says what is wrong with the line, if anything.
func (f File) Check() error {
	if f.Kind == archive.File && !f.Sum.IsValid() || f.Kind != archive.File && f.Sum != "" {
		return fmt.Errorf("%.200q: a file needs a sha256, and nothing else takes one", f.Name)
	}
	return f.Entry.Check()
}

// Upload is the answer to a manifest.
type Upload struct {
	// ID is for [Request.Files].
	ID Sum `json:"id"`
	// Missing is the content that has yet to be sent to POST /v1/files/content.
	Missing []Sum `json:"missing"`
}

// Upload stores files for a job, and sends only the content that the scheduler lacks.
// meter is called for each pass over them, and is given what that reads.
func (c *Client) Upload(ctx context.Context, items []archive.Item, meter func(what string, total int64) io.Writer) (Sum, error) {
	manifest, bySum, err := describe(ctx, items, meter("reading", sizeOf(items)))
	if err != nil {
		return "", err
	}
	upload, err := decode[Upload](c.do(ctx, "/v1/files", manifest))
	if err != nil || len(upload.Missing) == 0 {
		return upload.ID, err
	}
	var missing []archive.Item
	for _, sum := range upload.Missing {
		if item, known := bySum[sum]; known {
			item.Name = archive.Path(sum)
			missing = append(missing, item)
		}
	}
	body, into := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := archive.WriteAll(io.MultiWriter(into, meter("sending", sizeOf(missing))), archive.Listed(missing))
		written <- err
		_ = into.CloseWithError(err) // it never fails
	}()
	_, err = c.read(c.send(ctx, http.MethodPost, "/v1/files/content", nil, body))
	_ = body.Close()
	if local := <-written; local != nil && local != io.ErrClosedPipe { //nolint:errorlint // a pipe does not wrap it
		return "", local
	}
	return upload.ID, err
}

func sizeOf(items []archive.Item) (total int64) {
	for _, item := range items {
		total += item.Size
	}
	return total
}

// describe reads every file, and returns the manifest.
func describe(ctx context.Context, items []archive.Item, meter io.Writer) ([]byte, map[Sum]archive.Item, error) {
	var manifest bytes.Buffer
	encoder := json.NewEncoder(&manifest)
	bySum := map[Sum]archive.Item{}
	buffer := make([]byte, archive.BufferSize)
	for _, item := range items {
		line := File{Entry: item.Entry}
		if item.Kind == archive.File {
			file, size, err := item.Open()
			if err != nil {
				return nil, nil, err
			}
			stop := context.AfterFunc(ctx, func() { _ = file.Close() })
			hash := sha256.New()
			line.Size, err = io.CopyBuffer(io.MultiWriter(hash, meter), io.LimitReader(file, size), buffer)
			stop()
			if err := cmp.Or(ctx.Err(), err, file.Close()); err != nil {
				return nil, nil, err
			}
			line.Sum = SumOf(hash)
			bySum[line.Sum] = item
		}
		_ = encoder.Encode(line) // plain data always encodes
	}
	return manifest.Bytes(), bySum, nil
}
