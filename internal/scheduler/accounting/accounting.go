// Package accounting adds up what jobs have held: device time and CPU time, for each
// day, user, project and class. It does no I/O. Package store keeps a [Ledger] on disk.
package accounting

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
)

// maxRunDays keeps a clock that was set wrong from filling the ledger.
const maxRunDays = 3660

// Key names a row of the ledger. Class is "" for jobs with no device.
type Key struct {
	Day     jobs.Day `json:"day"`
	User    string   `json:"user"`
	Project string   `json:"project,omitzero"`
	Class   string   `json:"class,omitzero"`
}

// Amount is what a row has.
type Amount struct {
	DeviceSeconds float64 `json:"device_seconds"`
	CPUSeconds    float64 `json:"cpu_seconds"`
}

func (a Amount) plus(b Amount) Amount {
	return Amount{a.DeviceSeconds + b.DeviceSeconds, a.CPUSeconds + b.CPUSeconds}
}

// Run is an attempt that has started, and what it holds.
type Run struct {
	user, project string
	cpus          float64
	// devices counts by class.
	devices map[string]float64
	// end is zero while it runs.
	start, end time.Time
}

// RunOf takes an attempt of that job which has started.
func RunOf(job *jobs.Job, attempt jobs.Attempt) Run {
	run := Run{
		user: job.User, project: job.Project, cpus: job.CPUs, devices: map[string]float64{},
		start: attempt.Started, end: cmp.Or(attempt.Ended, job.Ended),
	}
	if run.start.Before(job.Submitted) { // by the clock of its host
		run.start = job.Submitted
	}
	for _, request := range job.Devices {
		run.devices[request.Class] += float64(request.Size())
	}
	if job.Slurm != nil {
		run.cpus, run.devices = HeldInSlurm(job.Slurm)
	}
	return run
}

// Ended reports whether the run is over.
func (r Run) Ended() bool { return !r.end.IsZero() }

// rows splits the run at each midnight. Its CPUs go to its classes by their number
// of devices, so that any split of the rows has the same sum.
func (r Run) rows() iter.Seq2[Key, Amount] {
	var total float64
	for _, count := range r.devices {
		total += count
	}
	return func(yield func(Key, Amount) bool) {
		last := jobs.DayOf(r.end)
		for day := max(jobs.DayOf(r.start), last-maxRunDays, 1); day <= last; day++ {
			seconds := r.timeOn(day).Seconds()
			if seconds <= 0 {
				continue
			}
			if total == 0 && !yield(Key{day, r.user, r.project, ""}, Amount{0, r.cpus * seconds}) {
				return
			}
			for class, count := range r.devices {
				if count > 0 && !yield(Key{day, r.user, r.project, class}, Amount{count * seconds, r.cpus * seconds * count / total}) {
					return
				}
			}
		}
	}
}

func (r Run) timeOn(day jobs.Day) time.Duration {
	start := slices.MaxFunc([]time.Time{r.start, day.Start()}, time.Time.Compare)
	end := slices.MinFunc([]time.Time{r.end, (day + 1).Start()}, time.Time.Compare)
	return end.Round(0).Sub(start.Round(0)) // by the wall clock, as it is after a restart
}

// Ledger has the runs that have ended. It never changes: a method returns another, which
// shares the days that are the same. So a report needs no lock. The zero value is empty.
type Ledger struct {
	days map[jobs.Day]map[Key]Amount
	size int
	// keptFrom is the day after the last that was forgotten, or 0.
	keptFrom jobs.Day
}

// NewLedger takes what has been stored of one.
func NewLedger(rows map[Key]Amount, keptFrom jobs.Day) Ledger {
	return Ledger{keptFrom: keptFrom}.with(rows)
}

// KeptFrom is the day after the last that was forgotten, or 0.
func (l Ledger) KeptFrom() jobs.Day { return l.keptFrom }

// Charge adds runs that have ended. It also returns the rows that have changed.
func (l Ledger) Charge(runs []Run) (_ Ledger, changed map[Key]Amount) {
	changed = map[Key]Amount{}
	for _, run := range runs {
		for key, amount := range run.rows() {
			if key.Day >= l.keptFrom {
				changed[key] = cmp.Or(changed[key], l.days[key.Day][key]).plus(amount)
			}
		}
	}
	return l.with(changed), changed
}

func (l Ledger) with(rows map[Key]Amount) Ledger {
	if len(rows) == 0 {
		return l
	}
	days := map[jobs.Day]map[Key]Amount{}
	for key, amount := range rows {
		if days[key.Day] == nil {
			days[key.Day] = map[Key]Amount{}
			maps.Copy(days[key.Day], l.days[key.Day])
		}
		if _, has := days[key.Day][key]; !has {
			l.size++
		}
		days[key.Day][key] = amount
	}
	for day, same := range l.days {
		if days[day] == nil {
			days[day] = same
		}
	}
	l.days = days
	return l
}

// Trim forgets the oldest days until at most that many rows are left, and returns their rows.
func (l Ledger) Trim(limit int) (_ Ledger, forgotten []Key) {
	if l.size <= limit {
		return l, nil
	}
	l.days = maps.Clone(l.days)
	for _, day := range slices.Sorted(maps.Keys(l.days)) {
		if l.size <= limit {
			break
		}
		forgotten = slices.AppendSeq(forgotten, maps.Keys(l.days[day]))
		l.size -= len(l.days[day])
		l.keptFrom = day + 1
		delete(l.days, day)
	}
	return l, forgotten
}
