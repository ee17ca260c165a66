package slurm

import (
	"errors"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

func TestNoLineOfATasksTextLooksLikeOptions(t *testing.T) {
	const text = "it's\r\n#PBS -t 1-3\n\n #BSUB -J x\n#SBATCH -N2\n"
	script := Job{Command: []string{"sh", "-c", `printf %s "$ODD$0"`, text}, Env: map[string]string{"ODD": text}}.script()
	if regexp.MustCompile(`\n\s*#|\r\n`).MatchString(script) {
		t.Errorf("got %q", script)
	}
	if out, err := exec.Command("sh", "-c", script).Output(); err != nil || string(out) != text+text {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestASpoolsNamesCannotBeGuessed(t *testing.T) {
	dir := t.TempDir()
	for range 2 {
		s, err := startSpool(t.Context(), aJob(), dir, "same", Config{Timeout: time.Minute, Interval: time.Minute})
		must(t, err)
		defer s.finish()
	}
}

func TestAJobIsReleasedUntilItHasBeenSeenWithoutItsHold(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newController(t)
		c.failures["scontrol release"] = "Communication connection failure"
		s, _ := c.open(nil)
		b := c.follow(s)
		is := func(want string) {
			t.Helper()
			if got := wait(b).Message; !strings.HasSuffix(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		is("JobHeldUser; scontrol failed: Communication connection failure")
		c.change(func() { clear(c.failures) })
		is("Resources")
		c.change(func() { c.jobs[0].Reason = "JobHeldUser" })
		is("JobHeldUser")
	})
}

func TestAJobThatHasComeByTheSameIDIsLeftAlone(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newController(t)
		s, _ := c.open(nil)
		b := c.follow(s)
		c.change(func() {
			c.jobs[0].Name, c.jobs[0].State, c.jobs[0].Submitted = "precious", slurmcli.Running, time.Now().Unix()
		})
		if end, err := b.Cancel(t.Context()); err != nil || !strings.Contains(end.Message, "no longer known") {
			t.Errorf("got %+v, %v", end, err)
		}
		s.journal.abandon(b.id.Name)
		c.has(slurmcli.Running)
	})
}

func TestARenamedJobIsFollowedAndCancelled(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newController(t)
		s, _ := c.open(nil)
		b := c.follow(s)
		c.change(func() { c.jobs[0].Name = "epoch-1" })
		if end, err := b.Cancel(t.Context()); err != nil || end.Cause != api.CauseSlurmCancelled {
			t.Errorf("got %+v, %v", end, err)
		}
		c.has(slurmcli.Cancelled)
	})
}

func TestNoJobIsSubmittedBesideADeadSites(t *testing.T) {
	for name, hide := range map[string]func(*controller){
		"as it was": func(*controller) {},
		"renamed":   func(c *controller) { c.jobs[0].Name = "epoch-1" },
		"moved":     func(c *controller) { c.hidden = true },
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				c := newController(t)
				c.failures["scancel"] = "Access denied"
				dead, kill := c.open(nil)
				c.follow(dead)
				c.change(func() { hide(c) })
				kill()
				time.Sleep(2 * journalRetention)
				successor, _ := c.open(nil)
				if _, err := successor.Submit(t.Context(), aJob()); !errors.Is(err, ErrBusy) || successor.Sweep(t.Context()) == nil {
					t.Errorf("got %v", err)
				}
				c.change(func() { clear(c.failures) })
				must(t, successor.Sweep(t.Context()))
				c.follow(successor)
				c.has(slurmcli.Cancelled, slurmcli.Pending)
			})
		})
	}
}

func TestAPartitionThatHasJustBeenShutIsBusy(t *testing.T) {
	for _, words := range []string{"Partition in DOWN state", "Required partition not available (inactive or drain)"} {
		bubble.Test(t, func(t *testing.T) {
			c := newController(t)
			c.failures["sbatch"], c.failures["salloc"] = "error: "+words, "error: "+words
			s, _ := c.open(nil)
			_, submit := s.Submit(t.Context(), aJob())
			if _, hold := s.Hold(t.Context(), aNeed(1)); !errors.Is(submit, ErrBusy) || !errors.Is(hold, ErrBusy) {
				t.Errorf("got %v, %v", submit, hold)
			}
		})
	}
}

func TestAPendingJobGivesOnlyARealReason(t *testing.T) {
	for reason, want := range map[string]string{"None": "is pending", "Resources": "is pending: Resources"} {
		if _, got := outcome(slurmcli.Job{State: slurmcli.Pending, Reason: reason}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
