package store

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/accounting"
)

// maxUsageRows bounds the ledger. Each row is one user, project and class on one day.
const maxUsageRows = 200_000

// meter has the usage of the records as they are on disk. An attempt is charged by the write
// that first stores it as ended, so a crash leaves both or neither.
type meter struct {
	maxRows int
	// lastEnded has the task of each job's latest attempt that has been charged. Only writers use it.
	lastEnded map[jobs.ID]string

	// mu is for readers. A writer needs it only for changes.
	mu      sync.Mutex
	ledger  accounting.Ledger
	running map[jobs.ID]accounting.Run
}

// uncharged returns the runs of a record that have ended since it was last stored.
func (m *meter) uncharged(r *Record) (runs []accounting.Run) {
	last, hasLast := m.lastEnded[r.ID]
	for _, attempt := range slices.Backward(r.Attempts) {
		if hasLast && attempt.Task == last {
			break
		} else if attempt.Started.IsZero() {
			continue
		}
		if run := accounting.RunOf(&r.Job, attempt); run.Ended() {
			runs = append(runs, run)
		}
	}
	return runs
}

// stored follows a write, or the reading of the file.
func (m *meter) stored(ledger accounting.Ledger, changed []*Record, forgotten []jobs.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ledger = ledger
	for _, r := range changed {
		delete(m.running, r.ID)
		for _, attempt := range slices.Backward(r.Attempts) {
			if attempt.Started.IsZero() {
				continue
			} else if !attempt.Ended.IsZero() || !r.Ended.IsZero() {
				m.lastEnded[r.ID] = attempt.Task
				break
			}
			m.running[r.ID] = accounting.RunOf(&r.Job, attempt)
		}
	}
	for _, id := range forgotten {
		delete(m.lastEnded, id)
		delete(m.running, id)
	}
}

// Usage answers a query, and does not wait for a write. Attempts that run count until now.
func (s *Store) Usage(query jobs.UsageQuery) jobs.Usage {
	s.meter.mu.Lock()
	ledger := s.meter.ledger
	running := slices.Collect(maps.Values(s.meter.running))
	s.meter.mu.Unlock()
	return ledger.Report(query, running, time.Now())
}
