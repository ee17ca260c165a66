package jobcmd

import (
	"bytes"
	"fmt"
	"io"
	"sync"
)

// longestLine is where a prefixer breaks a line that does not end.
const longestLine = 64 << 10

// prefixer writes whole lines, each after a label.
type prefixer struct {
	to    io.Writer
	label string
	// mu is shared by all who write there.
	mu      *sync.Mutex
	partial []byte
}

func newPrefixer(to io.Writer, label string, mu *sync.Mutex) *prefixer {
	return &prefixer{to: to, label: label, mu: mu}
}

func (p *prefixer) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.partial = append(p.partial, data...)
	for {
		line, rest, whole := bytes.Cut(p.partial, []byte("\n"))
		if !whole && len(line) < longestLine {
			return len(data), nil
		}
		p.partial = rest
		if _, err := fmt.Fprintf(p.to, "%s: %s\n", p.label, line); err != nil {
			return 0, err
		}
	}
}

// flush ends the last line, if the job has not.
func (p *prefixer) flush() (err error) {
	p.mu.Lock()
	unfinished := len(p.partial) > 0
	p.mu.Unlock()
	if unfinished {
		_, err = p.Write([]byte("\n"))
	}
	return err
}
