package nvidia

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/flock"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

const (
	readingVersion = 1
	maxReadingSize = 8 << 20
	// longestReuse and longestRest cap the two parts of a reading's lifetime.
	longestReuse = 30 * time.Second
	longestRest  = time.Minute
)

// reading is the result of one round of calls to nvidia-smi.
type reading struct {
	Version int `json:"version"`
	// Subject differs whenever the driver's files do. The reading then no longer counts.
	Subject string        `json:"subject"`
	Ended   time.Time     `json:"ended"`
	Took    time.Duration `json:"took"`

	// Failure, if set, is why there are no GPUs.
	Failure  string   `json:"failure"`
	GPUs     []*gpu   `json:"gpus"`
	Problems []string `json:"problems"`

	// Each reading takes these over from the last.
	Layout layout `json:"layout"`
	XIDs   xidLog `json:"xids"`
}

// lifetime is most of an interval, so that the host as a whole asks once in each. It is at
// least twice what the reading took, so that a slow nvidia-smi never runs back to back.
func (r reading) lifetime(interval time.Duration) time.Duration {
	rest := min(2*r.Took, longestRest)
	if r.Failure != "" {
		return rest
	}
	return max(rest, min(interval, longestReuse)*9/10)
}

// readings keeps the latest reading: in memory, and in a file if it has one.
type readings struct {
	file    string
	publish bool
	last    reading
}

// get returns a fresh reading of the subject. It calls take if there is none.
func (s *readings) get(ctx context.Context, subject string, interval time.Duration, take func(last reading) reading) (reading, error) {
	s.load()
	if !s.isFresh(subject, interval) {
		unlock, err := s.lock(ctx)
		if err != nil {
			return reading{}, fmt.Errorf("wait for another process's nvidia-smi: %w", err)
		}
		defer unlock()
		s.load()
	}
	if !s.isFresh(subject, interval) {
		began := time.Now()
		r := take(s.last)
		if errors.Is(ctx.Err(), context.Canceled) { // which says nothing of the GPUs
			return reading{}, context.Cause(ctx)
		}
		r.Version, r.Subject, r.Ended, r.Took = readingVersion, subject, time.Now(), time.Since(began)
		s.store(r)
	}
	if s.last.Failure != "" {
		return reading{}, errors.New(s.last.Failure)
	}
	return s.last, nil
}

func (s *readings) isFresh(subject string, interval time.Duration) bool {
	lifetime := s.last.lifetime(interval)
	if s.file != "" && !s.publish {
		lifetime += min(interval, longestReuse) + s.last.Took // by when a publisher has the next
	}
	age := time.Since(s.last.Ended)
	return interval > 0 && s.last.Subject == subject && age >= 0 && age < lifetime
}

// load takes the file's reading if that is the later. Without one, this process asks for itself.
func (s *readings) load() {
	if s.file == "" {
		return
	}
	var shared reading
	data, _ := plainfile.Read(s.file, maxReadingSize)
	if json.Unmarshal(data, &shared) == nil && shared.Version == readingVersion && shared.Ended.After(s.last.Ended) && shared.Ended.Before(time.Now()) {
		s.last = shared
	}
}

// lock fails only if ctx ends. A folder that cannot be written costs calls, and no GPU.
func (s *readings) lock(ctx context.Context) (unlock func(), err error) {
	if s.publish && os.MkdirAll(filepath.Dir(s.file), 0o755) == nil {
		if file, err := flock.Acquire(ctx, s.file+".lock"); err == nil {
			return func() { _ = flock.Release(file) }, nil // closing unlocks too
		}
	}
	return func() {}, context.Cause(ctx)
}

func (s *readings) store(r reading) {
	s.last = r
	if data, err := json.Marshal(r); err == nil && s.publish {
		_ = plainfile.Publish(s.file, data, 0o644) // as in lock
	}
}
