package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

func keyed(adoptOnly bool) Job {
	job := aJob()
	job.Key, job.Framework, job.AdoptOnly = "key", "ours", adoptOnly
	return job
}

// leave has a new site follow the job for a few polls, and then die.
func (c *controller) leave(job Job) {
	c.t.Helper()
	s, stop := c.open(nil)
	b, err := s.Submit(c.t.Context(), job)
	must(c.t, err)
	wait(b)
	b.Detach()
	b.Close()
	stop()
}

func (c *controller) hasSpools(want int) {
	c.t.Helper()
	if files, _ := filepath.Glob(filepath.Join(c.dir, ".hotbay*")); len(files) != 2*want {
		c.t.Errorf("got %q, want %d spools", files, want)
	}
}

func TestAJobIsAdoptedAgainAndAgain(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newController(t)
		c.open(nil) // it sweeps all the while
		c.leave(keyed(false))
		c.change(func() { c.jobs[0].Reason = "JobHeldUser" })
		c.leave(keyed(false))
		c.leave(keyed(true))
		s, _ := c.open(nil)
		b, err := s.Submit(t.Context(), keyed(true))
		must(t, err)
		time.Sleep(2 * journalRetention)
		if got := wait(b).Message; !b.Adopted() || !strings.HasSuffix(got, "JobHeldUser") {
			t.Errorf("got %q, want its user's hold to stay", got)
		}
		c.has(slurmcli.Pending)
		if journals := s.journal.dir.Names(""); len(journals) != 2 {
			t.Errorf("got the journals %s, want those of the living", journals)
		}
		other, _ := c.open(nil)
		for _, site := range []*Site{s, other} {
			if _, err := site.Submit(t.Context(), keyed(false)); !errors.Is(err, ErrBusy) {
				t.Errorf("got %v for a job that is being followed", err)
			}
		}
		b.Close()
		c.has(slurmcli.Cancelled)
		c.hasSpools(0)
	})
}

func TestOnlyItsOwnFrameworkAndUserAdoptAJob(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newController(t)
		c.leave(keyed(false))
		s, _ := c.open(nil)
		for name, change := range map[string]func(*Job){
			"key": func(j *Job) { j.Key = "other" }, "framework": func(j *Job) { j.Framework = "other" }, "user": func(j *Job) { j.User.UID++ },
		} {
			job := keyed(true)
			change(&job)
			if _, err := s.Submit(t.Context(), job); !errors.Is(err, ErrNoJob) {
				t.Errorf("with another %s: got %v", name, err)
			}
		}
		c.follow(s) // an orphan is in no job's way
		c.has(slurmcli.Pending, slurmcli.Pending)
	})
}

func TestAnOrphanHasItsTimeOnlyWhileTheHostIsUp(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newController(t)
		c.leave(keyed(false))
		time.Sleep(24 * time.Hour)
		s, stop := c.open(nil)
		time.Sleep(14 * time.Minute)
		must(t, s.Sweep(t.Context()))
		c.has(slurmcli.Pending)
		stop()

		journals, _ := filepath.Glob(filepath.Join(c.dir, "slurm", "*.json"))
		for _, path := range journals {
			data, _ := os.ReadFile(path)
			must(t, os.WriteFile(path, []byte(strings.Replace(string(data), `"boot":"`, `"boot":"earlier`, 1)), 0o644))
		}
		s, _ = c.open(nil)
		time.Sleep(14 * time.Minute)
		c.has(slurmcli.Pending)
		c.hasSpools(1)
		time.Sleep(time.Minute)
		c.has(slurmcli.Cancelled)
		c.hasSpools(0)
		if _, err := s.Submit(t.Context(), keyed(true)); !errors.Is(err, ErrNoJob) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnAdoptedJobThatTheControllerHasForgotten(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(*controller)
		want      string
	}{
		"a sweep saw it end": {func(c *controller) {
			c.open(nil)
			c.change(func() { c.jobs[0].State = slurmcli.Timeout })
		}, "time-limit 0"},
		"the database has it": {func(c *controller) {
			c.accounted = fmt.Sprintf("1|%d|5|CANCELLED by 0|0:0|None assigned\n1|%[1]d|%d|FAILED|3:0|n\n", c.jobs[0].UID, c.jobs[0].Submitted)
		}, "exited 3"},
		"nobody knows": {func(*controller) {}, string(api.CauseSlurmCancelled) + " 0"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				c := newController(t)
				c.leave(keyed(false))
				test.meanwhile(c)
				c.change(func() { c.jobs = nil })
				s, _ := c.open(nil)
				b, err := s.Submit(t.Context(), keyed(true))
				must(t, err)
				end := wait(b)
				if got := fmt.Sprint(end.Cause, " ", end.Exit.ExitStatus()); got != test.want {
					t.Errorf("got %+v, want %s", end, test.want)
				}
				b.Close()
				c.hasSpools(0)
			})
		})
	}
}

func TestASpoolWhoseNamesWereNeverRecordedIsRemoved(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newController(t)
		dead, err := openJournal(c.dir, "")
		must(t, err)
		name, err := dead.intendBatch("hotbay-job-", "task", batchRecord{Key: "key", User: aJob().User, Dir: c.dir})
		must(t, err)
		for _, suffix := range []string{"-A.out", "-B.err", "0-C.out", "0-D.err"} { // the last two are another job's
			must(t, create(filepath.Join(c.dir, "."+name+suffix)))
		}
		dead.close()
		c.open(nil)
		c.has()
		c.hasSpools(1)
	})
}

func TestAnAdoptedJobWaitsForTheAccountingDatabase(t *testing.T) {
	const away = "sacct: error: Problem talking to the database: Connection refused"
	for name, test := range map[string]struct {
		words string
		lasts time.Duration
		want  api.Cause
	}{
		"it is away for a while": {away, accountingTimeout / 2, api.CauseExited},
		"it stays away":          {away, 2 * accountingTimeout, api.CauseSlurmCancelled},
		"there is none":          {"Slurm accounting storage is disabled", time.Minute, api.CauseSlurmCancelled},
		"sacct is missing":       {"sacct is not installed", time.Minute, api.CauseSlurmCancelled},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				c := newController(t)
				c.leave(keyed(false))
				c.change(func() {
					c.accounted = fmt.Sprintf("1|%d|%d|COMPLETED|0:0|n\n", c.jobs[0].UID, c.jobs[0].Submitted)
					c.jobs, c.failures["sacct"] = nil, test.words
				})
				s, _ := c.open(nil)
				b, err := s.Submit(t.Context(), keyed(true))
				must(t, err)
				defer b.Close()
				outage, cancel := context.WithTimeout(t.Context(), test.lasts)
				defer cancel()
				end, err := b.Wait(outage, func(Status) {})
				if err != nil {
					c.change(func() { clear(c.failures) })
					end = wait(b)
				}
				if end.Cause != test.want {
					t.Errorf("got %+v, want %s", end, test.want)
				}
			})
		})
	}
}

// leaveUnmounted leaves a job that has ended with some output, and an empty folder in place of its spool's.
func (c *controller) leaveUnmounted() (mount func()) {
	c.t.Helper()
	dir := filepath.Join(c.dir, "home")
	must(c.t, os.Mkdir(dir, 0o755))
	s, stop := c.open(nil)
	s.submitter.config.WorkDir = dir
	b, err := s.Submit(c.t.Context(), keyed(false))
	must(c.t, err)
	wait(b)
	b.Detach()
	stop()
	must(c.t, os.WriteFile(filepath.Join(dir, b.spool.names[0]), []byte("output"), 0o600))
	c.change(func() { c.jobs[0].State = slurmcli.Completed })
	must(c.t, os.Rename(dir, dir+".away"))
	must(c.t, os.Mkdir(dir, 0o755))
	return func() {
		must(c.t, os.Remove(dir))
		must(c.t, os.Rename(dir+".away", dir))
	}
}

func TestAnAdoptionWaitsForTheWorkFolder(t *testing.T) {
	for _, inTime := range []bool{true, false} {
		bubble.Test(t, func(t *testing.T) {
			c := newController(t)
			mount := c.leaveUnmounted()
			s, stop := c.open(nil)
			var out strings.Builder
			job := keyed(true)
			job.Stdout = &out
			if _, err := s.Submit(t.Context(), job); !errors.Is(err, ErrBusy) {
				t.Fatalf("got %v", err)
			}
			want := "output"
			if inTime {
				mount()
			} else {
				want = "; its output is gone from " + c.dir + "/home"
				time.Sleep(mountTimeout)
			}
			b, err := s.Submit(t.Context(), job)
			must(t, err)
			wait(b)
			b.Close()
			if got := out.String() + b.Notes(); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
			stop()
			c.open(nil)
			c.change(func() {})
			if !inTime {
				mount()
			}
			c.change(func() {})
			if left, _ := filepath.Glob(c.dir + "/home/.hotbay*"); len(left) > 0 {
				t.Errorf("left behind: %q", left)
			}
		})
	}
}

func TestAJobThatHasEndedCanBeAdoptedUntilItIsClosed(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newController(t)
		c.leaveUnmounted()()
		for range 2 {
			s, die := c.open(nil)
			var out strings.Builder
			job := keyed(true)
			job.Stdout = &out
			b, err := s.Submit(t.Context(), job)
			must(t, err)
			t.Cleanup(b.spool.finish)
			end := wait(b)
			b.Flush()
			if end.Cause != api.CauseExited || out.String() != "output" {
				t.Errorf("got %+v and %q", end, &out)
			}
			die()
		}
	})
}
