//go:build linux

package history

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
)

// Of returns the events of one device and of the tasks that had it, oldest first.
// unread counts the lines that are damaged, or of another version.
func Of(stateDir, id string) (events []Event, unread int, err error) {
	events, _, unread, err = Latest(stateDir, id, math.MaxInt)
	return events, unread, err
}

// Latest is [Of] with a limit on the events. omitted counts those before them.
func Latest(stateDir, id string, most int) (events []Event, omitted, unread int, err error) {
	trim := func() {
		// Writers reach the file in any order.
		slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
		excess := max(len(events)-most, 0)
		events = slices.Delete(events, 0, excess)
		omitted += excess
	}
	unread, err = folderIn(stateDir).read("", func(e Event) {
		if e.Device == id && id != "" || slices.Contains(e.Devices, id) {
			events = append(events, e)
		}
		if len(events)/2 >= most {
			trim()
		}
	})
	trim()
	return events, omitted, unread, err
}

// read decodes only the lines that contain the text having.
func (f folder) read(having string, visit func(Event)) (unread int, err error) {
	// In this order a rotation meanwhile loses only what it has discarded.
	newer, err := openIfThere(f.newer())
	if err != nil {
		return 0, err
	}
	defer newer.Close()
	older, err := openIfThere(f.older())
	if err != nil {
		return 0, err
	}
	defer older.Close()
	if newer != nil && isAt(newer, f.older()) {
		older = nil
	}
	for _, file := range []*os.File{older, newer} {
		if file != nil {
			_, bad, failure := scan(file, []byte(having), visit)
			unread += bad
			err = errors.Join(err, failure)
		}
	}
	return unread, err
}

func openIfThere(path string) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the history: %w", err)
	}
	return file, nil
}

// scan leaves a last line that has no end, since it may still be being written.
func scan(r io.Reader, having []byte, visit func(Event)) (used int64, unread int, err error) {
	lines := bufio.NewReader(io.LimitReader(r, 4*fileLimit))
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return used, unread, nil
		} else if err != nil {
			return used, unread, fmt.Errorf("read the history: %w", err)
		}
		used += int64(len(line))
		if len(line) == 1 || !bytes.Contains(line, having) {
			continue
		}
		var event Event
		if json.Unmarshal(line, &event) != nil || event.Version != version {
			unread++
		} else {
			visit(event)
		}
	}
}

// Tail reads the events that are added after it was made. It is not safe for concurrent use.
type Tail struct {
	folder folder
	// file is nil until there is one.
	file   *os.File
	offset int64
}

// NewTail starts at the present end of the history.
func NewTail(stateDir string) *Tail {
	t := &Tail{folder: folderIn(stateDir)}
	_ = t.Next(func(Event) {}) // the next call fails too
	return t
}

// Next visits what is new. It misses nothing if it is called once for each rotation.
func (t *Tail) Next(visit func(Event)) (err error) {
	for {
		if t.file == nil {
			if t.file, err = openIfThere(t.folder.newer()); t.file == nil {
				return err
			}
		}
		current := isAt(t.file, t.folder.newer())
		if info, err := t.file.Stat(); err == nil && info.Size() < t.offset {
			t.offset = 0 // someone has emptied it
		}
		used, _, err := scan(io.NewSectionReader(t.file, t.offset, 4*fileLimit), nil, visit)
		t.offset += used
		if current {
			return err
		}
		t.Close()
	}
}

// Close lets go of the file.
func (t *Tail) Close() {
	_ = t.file.Close() // it was only read, and may be nil
	t.file, t.offset = nil, 0
}
