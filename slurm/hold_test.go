package slurm

import (
	"context"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

func hold(t *testing.T, s *Site, cpus float64) *Hold {
	t.Helper()
	h, err := s.Hold(t.Context(), aNeed(cpus))
	must(t, err)
	return h
}

func TestAPlaceholderIsLostOnlyWhenSlurmSaysSo(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newController(t)
		s, _ := c.open(nil)
		renamed, ended := hold(t, s, 1), hold(t, s, 1)
		c.change(func() { c.hidden, c.jobs[0].Name = true, "other" })
		c.change(func() { c.jobs[1].State = "SIGNALING" })
		must(t, context.Cause(ended.Lost()))
		c.change(func() { c.jobs[1].State = slurmcli.NodeFail })
		if must(t, context.Cause(renamed.Lost())); ended.Lost().Err() == nil {
			t.Error("it has outlived its job")
		}
		renamed.Release()
		c.has(slurmcli.Cancelled, slurmcli.NodeFail)
	})
}

func TestATaskEndsBeforeItsPlaceholdersTimeLimit(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newController(t)
		c.limit = time.Hour
		s, _ := c.open(nil)
		began, first := time.Now(), hold(t, s, 0.25)
		early := hold(t, s, 0.25)
		time.Sleep(31 * time.Minute)
		late := hold(t, s, 0.25)
		if early.Job() != first.Job() || late.Job() == first.Job() {
			t.Errorf("got the jobs %s, %s and %s", first.Job(), early.Job(), late.Job())
		}

		c.change(func() { c.jobs[0].Ends += 60 })
		c.change(func() { c.failures[""] = "Unable to contact slurm controller" })
		if <-first.Lost().Done(); time.Since(began) != 61*time.Minute-expiryMargin || late.Lost().Err() != nil {
			t.Errorf("it was lost after %s", time.Since(began))
		}
	})
}
