package ledger

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"time"
)

// Keepers says, for each id that a source has given, which card it belongs to.
type Keepers map[string]Keeper

// Keeper is the card that keeps an id, if other cards come to the same one.
type Keeper struct {
	// Card is its fingerprint, or "" if several came at once and none keeps the id.
	Card string `json:"card"`
	// Ambiguous is true while a cordon or a reservation names the id that did so
	// before this was recorded, and so may mean another card.
	Ambiguous bool `json:"ambiguous,omitzero"`
}

// keepersCache spares reading a large file that seldom changes.
type keepersCache struct {
	// settled is the file's status, if that would show any later change.
	settled fs.FileInfo
	data    []byte
	keepers Keepers
}

func (c *keepersCache) read(path string) (Keepers, error) {
	const clockTick = time.Second
	info, err := os.Stat(path)
	if err == nil && c.settled != nil && os.SameFile(info, c.settled) && info.ModTime().Equal(c.settled.ModTime()) {
		return c.keepers, nil
	}
	c.settled = nil
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if c.data == nil || !bytes.Equal(data, c.data) {
		doc, err := decode(path, data)
		if err != nil {
			return nil, err
		}
		c.data, c.keepers = data, doc.Keepers
	}
	if info != nil && time.Since(info.ModTime()) > clockTick {
		c.settled = info
	}
	return c.keepers, nil
}

// WriteKeepers replaces the keepers, and sets an unreadable file aside. The caller
// holds the lock.
func (l *Ledger) WriteKeepers(keepers Keepers) error {
	if l.IsObserver() {
		return errObserver
	}
	return l.replace(l.path(keepersFile), document{Keepers: keepers})
}
