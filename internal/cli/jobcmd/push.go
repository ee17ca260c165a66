package jobcmd

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/wake"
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
	// skip is how much of the start an earlier attempt has printed.
	skip int64

	mu sync.Mutex
	// printed is negative until a stream has said where the end of the past output starts.
	printed int64
}

func (p *printer) WriteAt(data []byte, offset int64) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.printed < 0 {
		p.printed = offset
	}
	if end := offset + int64(len(data)); end > p.printed {
		from := min(max(p.printed, p.skip, offset), end)
		if _, err := p.to.Write(data[from-offset:]); err != nil {
			return 0, writeError{err}
		}
		p.printed = end
	}
	return len(data), nil
}

// follow leaves out what another printer has printed of the same output.
func (p *printer) follow(earlier *printer) { p.skip = max(earlier.offset(), earlier.skip) }

// rewind starts at the beginning if no stream has said where else, since polling cannot count back.
func (p *printer) rewind() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.printed = max(p.printed, 0)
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
	started        bool
	// tried is closed once a stream has been opened or refused.
	tried chan struct{}

	mu sync.Mutex
	// latest ends when the latest stream does, with that stream's outcome as its cause.
	latest context.Context
}

// The outcomes of a stream that are no failure of its own.
var (
	errComplete = errors.New("the output is complete")
	errUntried  = errors.New("no stream has been opened yet")
)

// newPush starts at that offset of both outputs, which may be negative.
func newPush(stdout, stderr io.Writer, from int64) *push {
	untried, end := context.WithCancelCause(context.Background())
	end(errUntried)
	return &push{stdout: &printer{to: stdout, printed: from}, stderr: &printer{to: stderr, printed: from}, tried: make(chan struct{}), latest: untried}
}

func (p *push) stream() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.latest
}

func (p *push) setStream(stream context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if errors.Is(context.Cause(p.latest), errUntried) {
		close(p.tried)
	}
	p.latest = stream
}

// works reports whether a stream has had all the output, or is still getting it.
func works(stream context.Context) bool {
	return stream.Err() == nil || errors.Is(context.Cause(stream), errComplete)
}

// run gives up where there can be no stream.
func (p *push) run(ctx context.Context, client *jobs.Client, id jobs.ID, attempt int) {
	for wait := cmdutil.PollInterval; ; {
		stream, err := client.Open(ctx, id, attempt, api.StreamOutput)
		over, end := context.WithCancelCause(ctx)
		p.setStream(over)
		again := mayPass(err)
		if err == nil {
			context.AfterFunc(over, func() { _ = stream.Close() })
			err = streams.Follow(stream, p.offsets(), p.stdout, p.stderr)
			again, wait = errors.Is(err, streams.ErrBroken), cmdutil.PollInterval
		}
		p.stdout.rewind()
		p.stderr.rewind()
		end(cmp.Or(err, errComplete))
		if !again || !wake.Sleep(ctx, wait) {
			return
		} else if isRefusal(err) { // a scheduler that is down costs nothing to ask
			wait = min(2*wait, longestPause)
		}
	}
}

func (p *push) offsets() streams.Offsets {
	return streams.Offsets{Stdout: p.stdout.offset(), Stderr: p.stderr.offset()}
}

// drain returns when the stream is over, or has gone silent.
func (p *push) drain(stream context.Context) {
	for before := p.offsets(); wake.Sleep(stream, stallTime); {
		now := p.offsets()
		if now == before {
			return
		}
		before = now
	}
}
