//go:build linux

package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/mesos"
)

const (
	// backlog is how many events may wait for the disk.
	backlog = 1024
	// closeTimeout is how long a program's exit waits for it.
	closeTimeout = time.Second
)

// Journal records an executor's tasks. It is safe for concurrent use.
type Journal struct {
	writer
	wake, stop, done chan struct{}

	mu      sync.Mutex
	waiting []Event
	dropped int
	running map[string]bool
}

// OpenJournal touches no file until there is something to write.
func OpenJournal(stateDir string, log *slog.Logger) *Journal {
	j := &Journal{
		writer: writer{folder: folderIn(stateDir), log: log}, running: map[string]bool{},
		wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{}),
	}
	go j.run()
	return j
}

// Observe takes an update of a task that was launched that long ago. It does not block.
func (j *Journal) Observe(status mesos.TaskStatus, holder api.Holder, age time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	event := Event{Time: time.Now(), Holder: holder}
	switch {
	case status.State.Terminal():
		delete(j.running, holder.Task)
		event.Kind = Ended
		event.Outcome, event.Cause = status.State, api.Cause(status.Labels.Get(api.CauseLabel))
	case status.State == mesos.TaskRunning && !j.running[holder.Task]:
		j.running[holder.Task] = true
		event.Kind = Started
		event.Latency = api.Duration(age)
	default:
		return
	}
	if ids := status.Labels.Get(api.DevicesLabel); ids != "" {
		event.Devices = strings.Split(ids, ",")
	}
	if len(j.waiting) < backlog {
		j.waiting = append(j.waiting, event)
	} else {
		j.dropped++
	}
	wake.Signal(j.wake)
}

func (j *Journal) run() {
	defer close(j.done)
	for stopping := false; !stopping; {
		select {
		case <-j.wake:
		case <-j.stop:
			stopping = true
		}
		j.mu.Lock()
		events, dropped := j.waiting, j.dropped
		j.waiting, j.dropped = nil, 0
		j.mu.Unlock()
		j.write(events)
		if dropped > 0 {
			j.note(fmt.Errorf("the disk is too slow, and %d events were dropped", dropped))
		}
	}
}

// Close writes what is waiting, unless the disk hangs.
func (j *Journal) Close() {
	close(j.stop)
	await(j.done)
}

func await(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(closeTimeout):
	}
}

// writer appends events, and logs only the first of a run of failures.
type writer struct {
	folder  folder
	log     *slog.Logger
	failing bool
}

// write reports whether the events are in the history.
func (w *writer) write(events []Event) bool {
	if len(events) == 0 {
		return true
	}
	var lines bytes.Buffer
	for _, event := range events {
		event.Version = version
		event.Time = event.Time.UTC()
		_ = json.NewEncoder(&lines).Encode(event) // plain data always encodes
	}
	w.note(w.folder.append(lines.Bytes()))
	return !w.failing
}

func (w *writer) note(err error) {
	if err != nil && !w.failing {
		w.log.Warn("the history cannot be written", "error", err)
	}
	w.failing = err != nil
}
