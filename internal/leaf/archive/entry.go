// Package archive moves trees of files between hosts, as tar, with their modes, times,
// links and names as they are.
//
// The sender finds [Item] values with [WalkLocal] or [Selection.Walk], and adds them to
// a [Writer]. The receiver uses an [Extractor], which trusts nothing in the archive.
package archive

import (
	"archive/tar"
	"fmt"
	"hash/fnv"
	"io/fs"
	"net/url"
	"path"
	"runtime"
	"strings"
	"time"
)

// The limits of one transfer.
const (
	MaxEntries = 100_000
	MaxBytes   = 1 << 40
	maxPath    = 4096
)

// Path has slashes on every system. It may be any bytes, so in JSON it is percent-encoded.
type Path string

// MarshalText implements [encoding.TextMarshaler].
func (p Path) MarshalText() ([]byte, error) {
	return []byte(strings.ReplaceAll(url.PathEscape(string(p)), "%2F", "/")), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *Path) UnmarshalText(text []byte) error {
	decoded, err := url.PathUnescape(string(text))
	*p = Path(decoded)
	return err
}

// IsLocal reports whether p is a clean path below a folder.
func (p Path) IsLocal() bool {
	name := string(p)
	return name == path.Clean(name) && name != "." && !path.IsAbs(name) && !strings.HasPrefix(name+"/", "../") &&
		!strings.ContainsRune(name, 0) && len(name) <= maxPath
}

// Kind is the type of an entry. Devices, pipes and sockets are never sent.
type Kind string

// The kinds.
const (
	File   Kind = "file"
	Folder Kind = "folder"
	Link   Kind = "link"
)

var typeflags = map[Kind]byte{File: tar.TypeReg, Folder: tar.TypeDir, Link: tar.TypeSymlink}

// Entry describes one file, folder or symbolic link.
type Entry struct {
	Name Path `json:"name"`
	Kind Kind `json:"kind"`
	// Mode has only the nine permission bits.
	Mode fs.FileMode `json:"mode"`
	// ModTime, in nanoseconds since 1970, and Size are for a file.
	ModTime int64 `json:"mtime,omitzero"`
	Size    int64 `json:"size,omitzero"`
	// Target is for a link.
	Target Path `json:"target,omitzero"`
}

// Check says why the entry may not be in an archive, if that is so.
func (e Entry) Check() error {
	switch _, known := typeflags[e.Kind]; {
	case !e.Name.IsLocal():
		return fmt.Errorf("%.200q is not a path within the folder", e.Name)
	case !known:
		return fmt.Errorf("%.200q is not a file, a folder or a link", e.Name)
	case e.Size < 0 || e.Size > MaxBytes || e.Kind != File && e.Size != 0:
		return fmt.Errorf("%.200q cannot have %d bytes", e.Name, e.Size)
	case e.Mode != e.Mode.Perm():
		return fmt.Errorf("%.200q has more than permissions in its mode", e.Name)
	case (e.Kind == Link) != (e.Target != "") || len(e.Target) > maxPath || strings.ContainsRune(string(e.Target), 0):
		return fmt.Errorf("%.200q cannot have the target %.200q", e.Name, e.Target)
	default:
		return nil
	}
}

// Fingerprint is the same for an entry and for its extracted copy, until either is changed.
func (e Entry) Fingerprint() uint64 {
	hash := fnv.New64a()
	fmt.Fprintf(hash, "%q %s %o %d %d %q", e.Name, e.Kind, e.Mode, e.ModTime, e.Size, e.Target)
	return hash.Sum64()
}

// describe gives no kind to what cannot be sent, and no target to a link.
func describe(name Path, info fs.FileInfo) Entry {
	e := Entry{Name: name, Mode: info.Mode().Perm()}
	if runtime.GOOS == "windows" {
		e.Mode = e.Mode&0o755 | 0o111 // it cannot say what is a program
	}
	switch info.Mode().Type() {
	case 0:
		e.Kind, e.ModTime, e.Size = File, info.ModTime().UnixNano(), info.Size()
	case fs.ModeDir:
		e.Kind = Folder
	case fs.ModeSymlink:
		e.Kind, e.Mode = Link, 0o777
	}
	return e
}

func (e Entry) header() *tar.Header {
	return &tar.Header{
		Format: tar.FormatPAX, Typeflag: typeflags[e.Kind], Name: string(e.Name), Linkname: string(e.Target),
		Mode: int64(e.Mode), ModTime: time.Unix(0, e.ModTime), Size: e.Size,
	}
}

// entryOf drops setuid and the like.
func entryOf(h *tar.Header) Entry {
	e := Entry{Name: Path(strings.TrimSuffix(h.Name, "/")), Mode: fs.FileMode(h.Mode).Perm(), Size: h.Size, Target: Path(h.Linkname)}
	for kind, flag := range typeflags {
		if flag == h.Typeflag {
			e.Kind = kind
		}
	}
	if e.Kind == File {
		e.ModTime = h.ModTime.UnixNano()
	}
	return e
}

// Total is the size of a transfer.
type Total struct {
	Entries int   `json:"entries"`
	Bytes   int64 `json:"bytes"`
}

// Add counts an entry, and fails past the limits.
func (t *Total) Add(e Entry) error {
	t.Entries++
	t.Bytes += e.Size
	switch {
	case t.Entries > MaxEntries:
		return fmt.Errorf("there are too many files: the limit is %d in one transfer", MaxEntries)
	case t.Bytes > MaxBytes:
		return fmt.Errorf("the files are too large: the limit is %d GiB in one transfer", MaxBytes>>30)
	default:
		return nil
	}
}
