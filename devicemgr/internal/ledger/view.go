package ledger

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/internal/leaf/flock"
)

// View is the ledger at one moment, less this process's own claims.
type View struct {
	Peers []Peer
	Twins Twins
	// Keepers is nil if there is no file that can be read. It must not be modified.
	Keepers Keepers
	Kept    Kept
	// KeptErr is why Kept is not known.
	KeptErr error
	// Problems are for the operator, and hide no claim.
	Problems []error
	// Err means that there may be claims which the view does not show.
	Err error
}

// Peer is another executor.
type Peer struct {
	Name string
	// Path is that of its files, less their suffixes.
	Path string
	Dead bool
	// Ref is what it joined with. It is read only from the dead.
	Ref    string
	Claims []Claim
	// Err is why its claims are not known.
	Err error
}

// Read returns the current view.
func (l *Ledger) Read() View {
	view := View{Twins: Twins{}}
	maps.Copy(view.Twins, l.twins)
	entries, err := os.ReadDir(l.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		view.Err = err
		return view
	}
	seen := map[string]bool{}
	for _, entry := range entries {
		file := entry.Name()
		suffix := filepath.Ext(file)
		name := strings.TrimSuffix(file, suffix)
		switch {
		case file == twinsFile:
			doc, err := read(l.path(file))
			maps.Copy(view.Twins, doc.Twins)
			if err != nil {
				view.Problems = append(view.Problems, err)
			}
		case file == keepersFile:
			view.Keepers, err = l.keepers.read(l.path(file))
			if err != nil {
				view.Problems = append(view.Problems, err)
			}
		case file == keptFile:
			doc, err := read(l.path(file))
			view.Kept, view.KeptErr = doc.Kept, err
		case suffix == badSuffix:
			view.Problems = append(view.Problems, SetAside(l.path(file)))
		case (suffix == aliveSuffix || suffix == claimsSuffix) && !seen[name] && name != l.name:
			seen[name] = true
			if peer, ok := l.readPeer(name); ok {
				view.Peers = append(view.Peers, peer)
			}
		}
	}
	if !l.IsObserver() && !exists(l.path(l.name+aliveSuffix)) {
		view.Err = ErrRemoved
	}
	return view
}

// SetAside is the problem of a file that ends in ".bad".
func SetAside(path string) error {
	return errors.New(path + " could not be read and was set aside; it can be deleted")
}

// readPeer returns false for a peer that has just left.
func (l *Ledger) readPeer(name string) (Peer, bool) {
	peer := Peer{Name: name, Path: l.path(name)}
	// Whoever may not open the file cannot tell, and so takes it for alive.
	alive, err := os.Open(peer.Path + aliveSuffix)
	peer.Dead = errors.Is(err, fs.ErrNotExist)
	if err == nil {
		defer alive.Close()
		if flock.Try(alive, flock.Shared) == nil {
			peer.Dead = true
			ref, _ := io.ReadAll(alive) // reaping refuses half a ref
			peer.Ref = string(ref)
		}
	} else if peer.Dead && !exists(peer.Path+claimsSuffix) {
		return Peer{}, false
	}
	doc, err := read(peer.Path + claimsSuffix)
	peer.Claims, peer.Err = doc.Claims, err
	for i, claim := range peer.Claims {
		peer.Claims[i].Devices = slices.DeleteFunc(claim.Devices, func(d Device) bool { return d.StandIn })
	}
	return peer, true
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
