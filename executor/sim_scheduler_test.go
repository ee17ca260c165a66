package executor

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// simScheduler is a real fleet, with a queue that outlives a crash.
type simScheduler struct {
	*world
	role  string
	fleet *framework.Fleet
	jobs  []*simJob
	// events and calls are on their way.
	events []scheduler.Event
	calls  []scheduler.Call

	// These are what the master has of it.
	info       mesos.FrameworkInfo
	launched   []*simTask
	executors  []mesos.ID
	filters    []*simOffer
	suppressed bool
}

type simJob struct {
	name, role string
	spec       api.Spec
	where      []api.Constraint
	cards      int
	attempts   int
	// agent is zero while it waits, and reason then says why.
	agent  mesos.ID
	reason string
	doomed bool
}

func (j *simJob) task() framework.Task {
	id := fmt.Sprint(j.name, ".", j.attempts)
	j.spec.Command = []string{"run", id}
	return framework.Task{ID: id, Spec: j.spec, Where: j.where, Earmark: true, Need: framework.Need{Amounts: map[string]float64{"cpus": 1, "mem": 1}}}
}

func newSimScheduler(w *world, role string) *simScheduler {
	s := &simScheduler{world: w, role: role}
	s.start()
	return s
}

func (s *simScheduler) start() {
	id := mesos.ID{Value: s.role}
	s.fleet = framework.NewFleet(framework.Config{ID: id, User: strconv.Itoa(os.Geteuid()), Roles: []string{s.role}, Log: slog.New(slog.DiscardHandler)})
	for _, j := range s.jobs {
		if j.agent.Value != "" {
			s.fleet.Resume(j.task(), j.agent)
		}
	}
	s.offers = slices.DeleteFunc(s.offers, func(o *simOffer) bool { return o.scheduler == s })
	s.info, s.calls, s.filters, s.suppressed = s.fleet.Info(), nil, nil, false
	s.events = []scheduler.Event{{Type: scheduler.EventSubscribed, Subscribed: scheduler.Subscribed{FrameworkID: id}}}
	for _, t := range s.launched {
		if len(t.updates) > 0 {
			s.tellStatus(t.updates[0])
		}
	}
}

func (s *simScheduler) crash() {
	s.counts["scheduler crash"]++
	s.note("the scheduler of %s crashes", s.role)
	s.start()
}

func (s *simScheduler) tell(event scheduler.Event) { s.events = append(s.events, event) }

func (s *simScheduler) tellStatus(status mesos.TaskStatus) {
	s.tell(scheduler.Event{Type: scheduler.EventUpdate, Update: mesos.Update{Status: status}})
}

func (s *simScheduler) hasHad(executor mesos.ID) bool { return slices.Contains(s.executors, executor) }

func (s *simScheduler) jobOf(task string) *simJob {
	if i := slices.IndexFunc(s.jobs, func(j *simJob) bool { return j.task().ID == task }); i >= 0 {
		return s.jobs[i]
	}
	return nil
}

func (s *simScheduler) submit() {
	j := &simJob{name: fmt.Sprint(s.role, s.step), role: s.role, cards: []int{0, 1, 1, 1, 2}[s.IntN(5)]}
	if j.spec.BestEffort = s.role == "guests" && s.IntN(3) > 0; j.cards > 0 {
		j.spec.Devices = []api.Request{{Class: "card", Count: &j.cards}}
	}
	// Beside Slurm, it is the fence that keeps a card from coming back as a job's.
	if (s.role == "lab" || j.spec.BestEffort) && j.cards > 0 && s.oneIn(2) {
		lent, _ := api.ParseConstraint("hostname=lent")
		j.spec.Devices[0].ReplugWait, j.where = api.Duration(2*time.Second), []api.Constraint{lent}
	}
	if len(s.jobs) < 8 {
		s.jobs = append(s.jobs, j)
	}
}

func (s *simScheduler) kill() {
	if j, ok := oneOf(s.world, s.jobs); ok {
		j.doomed = true
	}
}

func (s *simScheduler) round() {
	for more := true; more && len(s.events) > 0; more = !s.oneIn(20) {
		event := s.events[0]
		s.events = s.events[1:]
		status, ours := s.fleet.Observe(event)
		j := s.jobOf(status.TaskID.Value)
		if outcome := framework.Judge(status, true); !ours || j == nil || outcome == framework.Pending {
			continue
		} else if outcome == framework.Done {
			j.doomed = true
		}
		j.agent = mesos.ID{}
		j.attempts++
	}
	s.jobs = slices.DeleteFunc(s.jobs, func(j *simJob) bool { return j.doomed && j.agent.Value == "" })
	for _, j := range s.jobs {
		if j.doomed {
			s.fleet.Kill(j.task().ID)
		} else if j.agent.Value == "" {
			agent, err := s.fleet.Place(j.task())
			if j.agent, j.reason = agent.ID, fmt.Sprint(err); err != nil && !errors.As(err, new(*framework.Wait)) {
				s.broken("%s cannot be placed: %v", j.name, err)
			}
		}
	}
	s.calls = append(s.calls, s.fleet.Flush()...)
}

// unsettled says what is not yet as it should be with no faults and no jobs, or "".
func (s *simScheduler) unsettled() (text string) {
	for _, j := range s.jobs {
		text += fmt.Sprintf("%s is on %q, %s; ", j.task().ID, j.agent.Value, j.reason)
	}
	agents := s.fleet.Agents()
	for _, h := range s.hosts {
		text += h.leftovers()
		i := slices.IndexFunc(agents, func(a framework.Agent) bool { return a.Hostname == h.name && a.Problem == "" })
		if i < 0 {
			text += fmt.Sprintf("%s cannot use %s; ", s.role, h.name)
			continue
		}
		var usable int
		for _, d := range agents[i].Report.Devices {
			if d.State == api.Free || d.State == api.Reserved {
				usable++
			}
		}
		if usable != simBays || len(agents[i].Report.Devices) != simBays {
			text += fmt.Sprintf("%s sees on %s: %+v; ", s.role, h.name, agents[i].Report.Devices)
		}
	}
	return text
}
