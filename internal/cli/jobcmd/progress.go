package jobcmd

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/docker/go-units"

	"github.com/hotbay/hotbay/internal/streamproto"
)

const (
	// progressDelay keeps a short transfer silent.
	progressDelay    = time.Second
	progressInterval = 200 * time.Millisecond
	clearLine        = "\r\x1b[K"
)

// progress shows how far a long transfer has got, if standard error is a terminal.
type progress struct {
	mu sync.Mutex
	// due is when to draw next, and zero for never.
	due   time.Time
	drawn bool
}

// startProgress returns one that the caller must clear.
func startProgress() *progress {
	if !isTerminal(os.Stderr) {
		return new(progress)
	}
	return &progress{due: time.Now().Add(progressDelay)}
}

// of reports on one pass over the files, such as "sending".
func (p *progress) of(what string) streamproto.Progress {
	began := time.Now()
	return func(done, total int64) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.due.IsZero() || time.Now().Before(p.due) || total == 0 {
			return
		}
		p.due, p.drawn = time.Now().Add(progressInterval), true
		size := func(bytes float64) string {
			return units.CustomSize("%.1f %s", bytes, 1024, []string{"B", "KiB", "MiB", "GiB", "TiB"})
		}
		fmt.Fprintf(os.Stderr, "%shotbay: %s %s of %s (%d%%), %s/s", clearLine,
			what, size(float64(done)), size(float64(total)), 100*done/total, size(float64(done)/max(time.Since(began).Seconds(), 0.001)))
	}
}

func (p *progress) meter(what string, total int64) io.Writer { return p.of(what).Meter(total) }

func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drawn {
		fmt.Fprint(os.Stderr, clearLine)
	}
	p.due = time.Time{}
}
