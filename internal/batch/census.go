package batch

import (
	"time"

	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
)

// Census is the queue at one moment.
type Census struct {
	// Jobs counts those that have not ended.
	Jobs map[jobs.State]int
	// Unmet counts those that wait for what no agent has.
	Unmet int
	// LongestWait is the age of the oldest job that waits.
	LongestWait time.Duration
	// Agents must not be modified.
	Agents []framework.Agent
}

// Census may be called while the scheduler runs.
func (s *Scheduler) Census() Census {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := Census{Jobs: map[jobs.State]int{jobs.Waiting: 0, jobs.Starting: 0, jobs.Running: 0}, Agents: s.agents}
	for _, r := range s.live {
		if c.Jobs[r.State]++; r.State == jobs.Waiting {
			c.LongestWait = max(c.LongestWait, time.Since(r.Submitted))
		}
		if r.Unmet {
			c.Unmet++
		}
	}
	return c
}
