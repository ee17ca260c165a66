package queue

import (
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
)

const (
	// A job's pause doubles with each launch in a row that has not run. After a host's
	// fault it is the longest at once.
	shortestPause = 50 * time.Millisecond
	longestPause  = 10 * time.Second
	// maxRefusals is how many launches in a row may fail to run before the job does.
	maxRefusals = 100
)

// backoff keeps a job off the agents that have failed it. It is not stored.
type backoff struct {
	// faults has every such agent, with the number of launches that its host has failed.
	faults map[string]int
	// until is the end of the pause. It is one for all, so that slow failures on two
	// agents cannot keep the job from a third.
	until time.Time
	// refusals counts the launches in a row that have not run.
	refusals int
	// cause and message are from the latest fault of a host.
	cause   api.Cause
	message string
}

func isHostFault(cause api.Cause) bool {
	return cause == api.CauseHostFault || cause == api.CausePrepareFailed
}

// refused notes a launch that has not run.
func (b *backoff) refused(attempt jobs.Attempt, cause api.Cause) {
	const mostDoublings = 10
	b.refusals++
	if cause == api.CauseSlurmBusy {
		b.refusals = min(b.refusals, mostDoublings) // a queue or a reservation may be in the way for weeks
	}
	if !isHostFault(cause) {
		b.avoid(attempt.AgentID, min(shortestPause<<min(b.refusals-1, mostDoublings), longestPause))
		return
	}
	b.avoid(attempt.AgentID, longestPause)
	b.faults[attempt.AgentID]++
	b.cause, b.message = cause, attempt.Message
}

// avoid adds an agent, and makes the pause last for at least that long.
func (b *backoff) avoid(agent string, pause time.Duration) {
	if b.faults == nil {
		b.faults = map[string]int{}
	}
	if _, known := b.faults[agent]; !known {
		b.faults[agent] = 0
	}
	if until := time.Now().Add(pause); until.After(b.until) {
		b.until = until
	}
}

// avoided returns the agents that the job must keep off now, in order.
func (b *backoff) avoided(retries int) []string {
	if len(b.faults) > 0 && time.Now().Before(b.until) {
		return slices.Sorted(maps.Keys(b.faults))
	}
	return b.givenUp(retries)
}

// givenUp returns the agents that have failed the job's first launch there and as many
// more as it has retries. It does not go back to them.
func (b *backoff) givenUp(retries int) (agents []string) {
	for agent, faults := range b.faults {
		if faults > retries {
			agents = append(agents, agent)
		}
	}
	slices.Sort(agents)
	return agents
}
