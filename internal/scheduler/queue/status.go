package queue

import (
	"fmt"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
)

// The longest reasons, in characters. They may quote a request or a host.
const maxWaitReason, maxEndReason = 1000, 2500

func shorten(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return fmt.Sprintf("%.*s", most, text)
}

// status is the job with why it waits, which is not kept in its record. It shares the record's lists.
func (t *table) status(j *job) jobs.Job {
	status := j.Job
	switch k := j.kind; {
	case k != nil:
		status.Reason, status.Unmet = k.reason, k.unmet
		status.Revision = max(status.Revision, k.revision)
	case len(j.Awaits) > 0 && !t.unsettled[j]:
		status.Reason = awaitsReason(j.Awaits)
	case j.Kill != nil && j.Grace != 0 && j.hasTask() && j.Reason == "":
		status.Reason = fmt.Sprintf("it is being killed, with a grace of %s", time.Duration(j.Grace))
	case j.isThrottled():
		status.Reason = fmt.Sprintf("it runs at most %d at once", j.Array.Throttle())
	}
	return status
}
