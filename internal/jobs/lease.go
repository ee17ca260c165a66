package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
)

// leaseMargin lets the scheduler end a lease before its host does.
const leaseMargin = api.Duration(10 * time.Second)

// LeaseCommand does nothing, for longer than any lease lasts.
func LeaseCommand() []string { return []string{"sleep", "2000000000"} }

func (r Request) timeLimit() api.Duration {
	if r.Lease != 0 && r.Time != 0 {
		return r.Time + leaseMargin
	}
	return r.Time
}

// AsLease completes a lease, and leaves any other request as it is. Its host ends it at the
// limit if the scheduler does not. It keeps its devices through any unplug, unless their class
// is on a node of Slurm's, which refuses that.
func (r Request) AsLease(limit time.Duration, onSlurm func(class string) bool) (Request, error) {
	if r.Lease == 0 {
		return r, nil
	}
	r.Time = min(cmp.Or(r.Time, api.Duration(limit)), api.Duration(limit))
	if r.Lease > r.Time {
		return r, fmt.Errorf("a lease of %s is too long: the limit is %s", time.Duration(r.Lease), time.Duration(r.Time))
	}
	r.Devices = slices.Clone(r.Devices)
	for i, request := range r.Devices {
		if !onSlurm(request.Class) {
			r.Devices[i].ReplugWait = cmp.Or(request.ReplugWait, r.Time)
		}
	}
	return r, nil
}

// Extension is the body of POST /v1/jobs/ID/extend.
type Extension struct {
	By api.Duration `json:"by"`
}
