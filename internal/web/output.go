package web

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
)

const (
	// tailSize is how much of the end of a job's output a page shows.
	tailSize       = 48 << 10
	outputInterval = 500 * time.Millisecond
)

// outputChoice is which attempt's output a page shows, and which stream.
type outputChoice struct {
	attempt int
	stream  jobs.Stream
}

// chooseOutput takes the latest attempt, unless the URL has another.
func chooseOutput(v visit, job jobs.Job) (outputChoice, error) {
	stream := cmp.Or(jobs.Stream(v.param("stream")), jobs.Stdout)
	if stream != jobs.Stdout && stream != jobs.Stderr {
		return outputChoice{}, refuse(http.StatusBadRequest, "stream: expected stdout or stderr")
	}
	attempt, err := v.number("attempt", job.LastNumber(), 1, max(1, job.LastNumber()))
	return outputChoice{min(attempt, job.LastNumber()), stream}, err
}

// tail is the end of a file that can only be read in pieces, from an offset.
type tail struct {
	data []byte
	// end is the offset after data.
	end int64
}

// catchUp reads what has been added. It jumps over what it would not keep.
func (t *tail) catchUp(read func(offset int64) ([]byte, error)) error {
	const reads = 4 // a job may write faster than this can read
	for range reads {
		piece, err := read(t.end)
		if err != nil || len(piece) == 0 {
			return err
		}
		t.end += int64(len(piece))
		t.data = append(t.data, piece...)
		t.data = t.data[max(0, len(t.data)-tailSize):]
		if len(piece) < tailSize {
			return nil
		}
		near, err := nearEnd(read, t.end)
		if err != nil {
			return err
		} else if near-tailSize > t.end {
			t.data, t.end = nil, near-tailSize
		}
	}
	return nil
}

// nearEnd returns an offset from which at most tailSize is left. It doubles its step until that is past the end, and then halves it.
func nearEnd(read func(offset int64) ([]byte, error), from int64) (int64, error) {
	growing := true
	for step := int64(tailSize); step >= tailSize; {
		piece, err := read(from + step)
		if err != nil {
			return 0, err
		}
		if len(piece) > 0 {
			from += step
		} else {
			growing = false
		}
		if growing {
			step *= 2
		} else {
			step /= 2
		}
	}
	return from, nil
}

// escapes are a terminal's sequences for colours, the cursor and titles.
var escapes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile("\x1b\\[[0-?]*[ -/]*[@-~]|\x1b\\][^\a\x1b\n]*(\a|\x1b\\\\)|\x1b[()][0-~]")
})

// text is without a terminal's sequences, and has only the last state of a progress bar.
func (t *tail) text() string {
	data := t.data
	if _, rest, found := bytes.Cut(data, []byte("\n")); found && len(rest) > 0 && t.isCut() {
		data = rest
	}
	lines := strings.Split(string(escapes().ReplaceAll(data, nil)), "\n")
	for i, line := range lines {
		line = strings.TrimRight(line, "\r")
		lines[i] = line[strings.LastIndexByte(line, '\r')+1:]
	}
	return strings.ToValidUTF8(strings.Join(lines, "\n"), "\uFFFD")
}

func (t *tail) isCut() bool { return t.end > int64(len(t.data)) }

type outputView struct {
	Stream       jobs.Stream
	Text         string
	Size         int64
	Cut, Started bool
	Ended        bool
}

func newOutputLoader() loader {
	var shown outputChoice
	var end tail
	return func(v visit) (view, error) {
		job, err := v.job()
		if err != nil || !v.hasFolder(job) {
			return view{}, err
		}
		chosen, err := chooseOutput(v, job)
		if err != nil {
			return view{}, err
		} else if chosen != shown {
			shown, end = chosen, tail{}
		}
		before := end.end
		err = end.catchUp(func(offset int64) ([]byte, error) {
			return v.api.Output(v.Context(), job.ID, chosen.attempt, chosen.stream, offset)
		})
		part := view{template: "output", again: outputInterval, data: outputView{
			Stream: chosen.stream, Text: end.text(), Size: end.end, Cut: end.isCut(), Started: chosen.attempt > 0, Ended: job.State.Ended(),
		}}
		if job.State.Ended() && end.end == before {
			part.again = 0
		}
		return part, err
	}
}

// sendOutput sends all of a stream so far.
func sendOutput(d *download, v visit) error {
	job, err := v.job()
	if err != nil {
		return err
	}
	chosen, err := chooseOutput(v, job)
	if err != nil {
		return err
	}
	d.name = fmt.Sprintf("job-%d.%s.txt", job.ID, chosen.stream)
	for offset := int64(0); ; {
		piece, err := v.api.Output(v.Context(), job.ID, chosen.attempt, chosen.stream, offset)
		if err != nil {
			return err
		} else if _, err := d.Write(piece); err != nil || len(piece) == 0 {
			return err
		}
		offset += int64(len(piece))
	}
}
