package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

const maxWait = 3 * time.Second

// ownersLab has one node, with a quarter of a cpu for the role "lab", whose it is.
func ownersLab(l *lab, config string) (n *node, owner, guests *service) {
	return ownersLabWaiting(l, maxWait, config)
}

func ownersLabWaiting(l *lab, maxWait time.Duration, config string) (n *node, owner, guests *service) {
	l.racy = true
	n = l.addNode("only", map[string]float64{"*": 4.2, "lab": 0.25})
	n.configure(fmt.Sprintf("reservations: [{id: mine, node: true, roles: [lab], lend: true, max_wait: %s}]\n%s", maxWait, config))
	n.plug(1)
	owner, guests = l.schedule("owner", "--role", "lab"), l.schedule("guests", "--role", "guests")
	owner.ready(1, 0)
	guests.ready(1, 0)
	return n, owner, guests
}

// borrow runs a job that ignores SIGTERM, and ends when its gate is open.
func (s *service) borrow(name, flags string) jobs.Job {
	s.t.Helper()
	before := len(s.journal())
	job := s.reaches(s.submit("--best-effort --retries 0 --mem 32 "+flags, "trap '' TERM; "+s.gated(name)), jobs.Running)
	eventually(s.t, name+" ignores SIGTERM", func() bool { return len(s.journal()) > before })
	return job
}

func TestTheOwnerHasTheNodeBackInTime(t *testing.T) {
	ownerHasItBack(t, serialLab(t, fakemaster.Options{}), 20*time.Millisecond)
}

func TestMesosTheOwnerHasTheNodeBackInTime(t *testing.T) {
	ownerHasItBack(t, realLab(t, "--allocation_interval=1secs"), time.Second)
}

func ownerHasItBack(t *testing.T, l *lab, allocationInterval time.Duration) {
	_, owner, guests := ownersLab(l, "")
	stranger := guests.waits(guests.submit("--cpus 0.01 --mem 1", "true"), "lent only to best-effort tasks")
	var borrowers []jobs.Job
	for range 4 {
		borrowers = append(borrowers, guests.borrow("borrower", "--cpus 1"))
	}
	queued := guests.submit("--best-effort --cpus 1", l.gated("borrower"))

	// The machine may stall, so the owner gets a few tries.
	limit := maxWait + time.Second + allocationInterval
	for try := 1; ; try++ {
		job := owner.reaches(owner.submit("--cpus 2 --retries 0", "true"), jobs.Finished)
		took := job.Last().Started.Sub(job.Submitted)
		if t.Logf("the owner's job started after %s", took); took < maxWait*8/10 {
			t.Errorf("the borrowers were not given their time")
		}
		if took <= limit {
			break
		} else if try == 3 {
			t.Fatalf("want at most %s", limit)
		}
		for _, job := range borrowers {
			guests.reaches(job, jobs.Running)
		}
	}

	l.open("borrower")
	var preempted []bool
	for _, job := range borrowers {
		first := guests.reaches(job, jobs.Finished).Attempts[0]
		if preempted = append(preempted, first.Preempted); first.Preempted {
			wantIn(t, first.Message, "reservation mine")
		}
		wantEqual(t, "what it borrowed", strings.Join(first.Borrowed, ","), "mine")
	}
	wantEqual(t, "who was preempted", fmt.Sprint(preempted), "[false false true true]")
	guests.reaches(queued, jobs.Finished)
	guests.kill(stranger)
}

func TestSeveralJobsReclaimAtOnce(t *testing.T) {
	inFakes(t, func(t *testing.T, l *lab) {
		_, owner, guests := ownersLabWaiting(l, time.Hour, "")
		borrowers := []jobs.Job{guests.borrow("borrower", "--cpus 1"), guests.borrow("victim", "--cpus 2"), guests.borrow("victim", "--cpus 1")}
		var wanted []jobs.Job
		for range 3 {
			wanted = append(wanted, owner.submit("--cpus 1 --retries 0", l.gated("owner")))
		}
		for _, job := range wanted {
			owner.waits(job, "making way")
		}
		l.open("victim")
		for _, job := range wanted {
			owner.reaches(job, jobs.Running)
		}
		l.open("owner")
		l.open("borrower")
		wantEqual(t, "the attempts of the oldest", len(guests.reaches(borrowers[0], jobs.Finished).Attempts), 1)
	})
}

func TestALaterJobHasVictimsOfItsOwn(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	n, owner, guests := ownersLabWaiting(l, time.Hour, "")
	for range 2 {
		guests.borrow("borrower", "--cpus 2")
	}
	first := owner.waits(owner.submit("--cpus 2 --priority -1", "true"), "making way")
	urgent := owner.waits(owner.submit("--cpus 2", "true"), "making way")
	list, _ := output(t, n.hotbay("reserve", "list", "--json"), 0)
	wantEqual(t, "how many are leaving", strings.Count(list, `"leaving"`), 2)
	l.open("borrower")
	owner.reaches(first, jobs.Finished)
	owner.reaches(urgent, jobs.Finished)
}

func TestACardComesBackThroughTheOffers(t *testing.T) { cardComesBack(t, offersLab(t)) }
func TestMesosACardComesBackThroughTheOffers(t *testing.T) {
	cardComesBack(t, realLab(t))
}

func cardComesBack(t *testing.T, l *lab) {
	n, owner, guests := ownersLab(l, brisk)
	l.provide(n)
	borrower, bystander := guests.borrow("borrower", "--cpus 1 --device card"), guests.borrow("borrower", "--cpus 1")
	owner.reaches(owner.submit("--device card --retries 0", "true"), jobs.Finished)
	l.open("borrower")
	wantEqual(t, "the borrower's attempts", len(guests.reaches(borrower, jobs.Finished).Attempts), 2)
	wantEqual(t, "the bystander's", len(guests.reaches(bystander, jobs.Finished).Attempts), 1)
}

func TestAJobBorrowsOnlyWhenNothingElseFits(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	l.addNode("lent", map[string]float64{"*": 2}).reserve("--node --user ann --lend") // it would fit best
	l.addNode("open", map[string]float64{"*": 3})
	s := l.schedule("lab")
	s.ready(2, 0)
	var hosts []string
	for range 3 {
		hosts = append(hosts, s.borrow("job", "--cpus 1").Last().Hostname)
	}
	wantEqual(t, "their agents", fmt.Sprint(hosts), "[open open lent]")
}

func TestSomeoneElsesProjectGetsNothing(t *testing.T) {
	confinedModes(t)
	l := fakeLab(t, fakemaster.Options{})
	l.plainNode("only").reserve("--node --project vision --lend --max-wait 0")
	s := l.schedule("lab", l.policy(`projects: {vision: {members: [daemon]}}`)...)
	borrower := s.borrow("borrower", "--cpus 3")
	_, message := output(t, s.as(nobody, runArgs("--project vision --cpus 2", "true")...), 125)
	wantIn(t, message, "does not list nobody")
	for _, uid := range []uint32{nobody, daemon} {
		s.waits(s.detach(s.as(uid, runArgs("--detach --json --cpus 2", "true")...)), "reservation r-")
	}
	wantEqual(t, "the borrower's attempts", len(s.reaches(borrower, jobs.Running).Attempts), 1)
	output(t, s.as(daemon, runArgs("--project vision --cpus 2", "true")...), 0)
	s.until(borrower, "runs again", func(j jobs.Job) bool { return len(j.Attempts) == 2 && j.State == jobs.Running })
}

func TestMesosTakesTheFlagsThatReservePrints(t *testing.T) {
	l, spare := realLab(t), newHost(t, unconfined)
	spare.reserve("--node --role lab --lend")
	flags, _ := output(t, spare.hotbay("reserve", "flags"), 0)
	l.agentFlags = map[string]string{}
	for flag := range strings.FieldsSeq(strings.ReplaceAll(flags, "'", "")) {
		name, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		l.agentFlags[name] = value
	}
	l.plainNode("only")
	s := l.schedule("owner", "--role", "lab", "--principal", "lab", "--executor-mem", "128")
	s.reaches(s.submit("", "true"), jobs.Finished)
	b := l.buy()
	b.until("some is reserved for the role", func() bool {
		return slices.ContainsFunc(b.offer.Resources, func(r mesos.Resource) bool { return r.ReservedFor() == "lab" })
	})
	stock := b.launch(mesos.TaskInfo{TaskID: mesos.ID{Value: "stock"}, Command: &mesos.CommandInfo{Value: "true"}})
	wantEqual(t, "the reason of a task that nothing could preempt", stock.Reason, mesos.ReasonTaskUnauthorized)
}
