package helper

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/hotbay/hotbay/internal/leaf/archive"
	"github.com/hotbay/hotbay/internal/streamproto"
)

// maxSelection has room for the most fingerprints and patterns.
const maxSelection = 6 << 20

// servePut lets the client close the stream, so that the answer is not lost among
// what is still coming.
func servePut(client io.ReadWriter) error {
	err := streamproto.SendEnd(client, extract(client))
	_, _ = io.Copy(io.Discard, client)
	return err
}

func extract(client io.Reader) error {
	header, err := streamproto.Receive[streamproto.PutHeader](client)
	if err != nil {
		return err
	}
	root, err := openFolder(header.Dir, true)
	if err != nil {
		return err
	}
	defer root.Close()
	extractor := archive.Extractor{Root: root}
	return streamproto.ReadBody(client, extractor.Extract)
}

// openFolder keeps a relative path within the working folder, whatever links are on the way.
func openFolder(folder archive.Path, create bool) (_ *os.Root, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot use %.200q as a folder in the job: %w", folder, cmp.Or(errors.Unwrap(err), err))
		}
	}()
	dir := path.Clean(string(folder))
	if path.IsAbs(dir) {
		if create {
			if err := os.MkdirAll(dir, 0o777); err != nil {
				return nil, err
			}
		}
		return os.OpenRoot(dir)
	}
	top, err := os.OpenRoot(".")
	if err != nil {
		return nil, err
	}
	defer top.Close()
	if create {
		if err := top.MkdirAll(dir, 0o777); err != nil {
			return nil, err
		}
	}
	return top.OpenRoot(dir)
}

func serveGet(client io.ReadWriter, anywhere bool) error {
	var selection archive.Selection
	err := streamproto.ReadBody(client, func(body io.Reader) error {
		return json.NewDecoder(io.LimitReader(body, maxSelection)).Decode(&selection)
	})
	if err := cmp.Or(err, selection.Check()); err != nil {
		return streamproto.SendEnd(client, err)
	} else if !anywhere && path.IsAbs(string(selection.Dir)) {
		return streamproto.SendEnd(client, fmt.Errorf("the job has ended, so only paths within its folder can be read, and not %.200q", selection.Dir))
	}
	root, err := openFolder(selection.Dir, false)
	if err != nil {
		return streamproto.SendEnd(client, err)
	}
	defer root.Close()

	// The first walk only counts, so that too much is refused before any of it is sent.
	var total archive.Total
	if err := selection.Walk(root, new(archive.Failures), func(item archive.Item) error { return total.Add(item.Entry) }); err != nil {
		return streamproto.SendEnd(client, err)
	} else if err := streamproto.Send(client, total); err != nil {
		return err
	}
	return streamproto.WriteBody(client, func(body io.Writer) error {
		w := archive.NewWriter(body)
		if err := selection.Walk(root, &w.Skipped, w.Add); err != nil {
			return err
		}
		return w.Close()
	})
}
