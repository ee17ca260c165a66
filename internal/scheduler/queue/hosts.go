package queue

import "github.com/hotbay/hotbay/internal/jobs"

// Host is an agent that has been given jobs.
type Host struct{ AgentID, Hostname string }

// JobsByHost counts the jobs that are starting or running. Unlike the fleet, it knows them
// straight after a restart, and while their agent is unreachable.
func (q *Queue) JobsByHost() map[Host]int {
	q.mu.Lock()
	defer q.mu.Unlock()
	counts := map[Host]int{}
	for _, j := range q.table.active {
		if last := j.Last(); j.State == jobs.Starting || j.State == jobs.Running {
			counts[Host{last.AgentID, last.Hostname}]++
		}
	}
	return counts
}
