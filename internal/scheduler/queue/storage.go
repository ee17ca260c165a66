package queue

import "github.com/hotbay/hotbay/internal/jobs"

// Usage returns what jobs have held, as it is on disk. It does not wait for a round.
func (q *Queue) Usage(query jobs.UsageQuery) jobs.Usage { return q.table.store.Usage(query) }

// Backup returns a checked copy of queue.db.
func (q *Queue) Backup() ([]byte, error) { return q.table.store.Backup() }
