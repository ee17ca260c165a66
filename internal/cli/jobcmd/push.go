package jobcmd

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/streams"
)

const (
	// replaySize is how much of the past output "hotbay attach" shows.
	replaySize = 64 << 10
	// stallTime is how long the end of the output is awaited from a stream that has gone silent.
	stallTime    = time.Second
	longestPause = 30 * time.Second
)

// printer prints one of an attempt's two outputs. That may come both by a stream and by
// polling, so it prints each byte only the first time.
type printer struct {
	to io.Writer

	mu      sync.Mutex
	printed int64
}

func (p *printer) WriteAt(data []byte, offset int64) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if end := offset + int64(len(data)); end > p.printed {
		if _, err := p.to.Write(data[max(p.printed-offset, 0):]); err != nil {
			return 0, writeError{err}
		}
		p.printed = end
	}
	return len(data), nil
}

// offset waits for a write that is under way.
func (p *printer) offset() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.printed
}

// writeError is a failure to print, as opposed to one to read.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

// push prints an attempt's output as it comes over a stream, and opens another if that is lost.
type push struct {
	stdout, stderr *printer
	// latest ends when the latest stream does, with errComplete if that has had everything.
	// It is nil until one has been tried.
	latest atomic.Pointer[context.Context]
}

var errComplete = errors.New("the output is complete")

// stream is latest, or nil.
func (p *push) stream() context.Context {
	if latest := p.latest.Load(); latest != nil {
		return *latest
	}
	return nil
}

// run gives up where there can be no stream. With replay it skips all but the end of the past.
func (p *push) run(ctx context.Context, client *jobs.Client, id jobs.ID, attempt int, replay bool) {
	wait := cmdutil.PollInterval
	for ctx.Err() == nil {
		stream, err := client.Open(ctx, id, attempt, api.StreamOutput)
		if jobs.StatusOf(err) == http.StatusConflict {
			continue // the job has yet to start
		}
		over, end := context.WithCancelCause(ctx)
		p.latest.Store(&over)
		again := mayPass(err)
		if err == nil {
			context.AfterFunc(over, func() { _ = stream.Close() })
			err = streams.Follow(stream, p.offsets(replay), p.stdout, p.stderr)
			again, wait = errors.Is(err, streams.ErrBroken), cmdutil.PollInterval
		}
		end(cmp.Or(err, errComplete))
		if !again || !pause(ctx, wait) {
			return
		} else if isRefusal(err) { // a scheduler that is down costs nothing to ask
			wait = min(2*wait, longestPause)
		}
	}
}

func (p *push) offsets(replay bool) streams.Offsets {
	offsets := streams.Offsets{Stdout: p.stdout.offset(), Stderr: p.stderr.offset()}
	if replay {
		return streams.Offsets{Stdout: cmp.Or(offsets.Stdout, -replaySize), Stderr: cmp.Or(offsets.Stderr, -replaySize)}
	}
	return offsets
}

// drain returns when the stream is over, or has gone silent.
func (p *push) drain(stream context.Context) {
	for before := p.offsets(false); pause(stream, stallTime); {
		now := p.offsets(false)
		if now == before {
			return
		}
		before = now
	}
}
