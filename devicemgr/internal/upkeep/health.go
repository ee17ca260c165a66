package upkeep

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hotbay/hotbay/devicemgr/internal/records"
)

const (
	// A check that fails is run again after half the time that it has been failing, within these.
	shortestRecheck = 5 * time.Second
	longestRecheck  = 5 * time.Minute
	// maxKinds is how many kinds of work a device's failures are counted for.
	maxKinds = 16
)

// NextCheck is when a device of a class that has a check is due for it. routine is true if
// nothing has gone wrong.
func (m *Manager) NextCheck(id, class string) (at time.Time, routine bool) {
	switch check, interval := m.records().Table[id].Check, m.Classes[class].CheckInterval; {
	case check.Due:
		return m.started, false
	case check.Failure != "":
		return check.Last.Add(min(max(check.Last.Sub(check.FailingSince)/2, shortestRecheck), longestRecheck, interval)), false
	default:
		return cmp.Or(check.Last, m.started).Add(interval), true
	}
}

// NoteCheck records a check's result. failure is "" for a pass.
func NoteCheck(table records.Table, id, failure string) {
	table.Edit(id, func(r *records.Record) {
		check := records.Check{Last: time.Now().UTC(), Failure: failure}
		if failure != "" {
			check.FailingSince = cmp.Or(r.Check.FailingSince, check.Last)
		}
		r.Check = check
	})
}

// Result is how a task has ended on one device.
type Result struct {
	ID, Class string
	// Work is the same for tasks that do the same.
	Work   string
	Failed bool
}

// Matters reports whether the result may change any record.
func (s Settings) Matters(r Result) bool {
	class := s.Classes[r.Class]
	return class.MaxFailures > 0 || r.Failed && class.isChecked()
}

// Note records a result. It returns why the device must go out of service, or "".
//
// Only failures with a witness count towards that. So work that fails everywhere takes
// nothing out, neither while it is broken nor when it has been mended.
func (s Settings) Note(table records.Table, result Result) (reason string) {
	class := s.Classes[result.Class]
	if class.MaxFailures > 0 {
		noteWitness(table, result)
	}
	table.Edit(result.ID, func(r *records.Record) {
		r.Class = result.Class
		r.Check.Due = r.Check.Due || result.Failed && class.isChecked()
		if !result.Failed || class.MaxFailures == 0 {
			r.Failures = nil
			return
		}
		r.Failures = withFailure(r.Failures, result.Work)
		var count int
		var witness string
		for _, f := range r.Failures {
			if f.Witness != "" {
				count, witness = count+f.Count, cmp.Or(s.Labels[f.Witness].Name, f.Witness)
			}
		}
		thisWork := slices.IndexFunc(r.Failures, func(f records.Failure) bool { return f.Work == result.Work })
		if count >= class.MaxFailures && r.Failures[thisWork].Witness != "" {
			r.Failures = nil
			reason = fmt.Sprintf("%d tasks in a row failed on it, while the same succeeded on %s", count, witness)
		}
	})
	return reason
}

// noteWitness makes the device a witness against its siblings after a success, and no longer
// one after a failure. If the work had failed here too, it has been mended, and the siblings'
// failures are forgotten.
func noteWitness(table records.Table, result Result) {
	isThisWork := func(f records.Failure) bool { return f.Work == result.Work }
	mended := !result.Failed && slices.ContainsFunc(table[result.ID].Failures, isThisWork)
	for id, sibling := range table {
		switch i := slices.IndexFunc(sibling.Failures, isThisWork); {
		case sibling.Class != result.Class || i < 0:
		case mended:
			table.Edit(id, func(r *records.Record) { r.Failures = slices.Delete(r.Failures, i, i+1) })
		case !result.Failed:
			sibling.Failures[i].Witness = result.ID
		case sibling.Failures[i].Witness == result.ID:
			sibling.Failures[i].Witness = ""
		}
	}
}

func withFailure(failures []records.Failure, work string) []records.Failure {
	if i := slices.IndexFunc(failures, func(f records.Failure) bool { return f.Work == work }); i >= 0 {
		failures[i].Count++
		return failures
	}
	return append(failures[max(len(failures)-maxKinds+1, 0):], records.Failure{Work: work, Count: 1})
}
