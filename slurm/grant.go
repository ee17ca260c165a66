package slurm

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/ask"
	"github.com/hotbay/hotbay/slurm/internal/load"
)

// epilogWait is how long decoys are held while a placeholder's epilog runs.
const epilogWait = 30 * time.Second

// grant returns a placeholder whose devices have been claimed.
//
// Left alone, Slurm would give the same unsuitable devices each time: it knows
// nothing of constraints, cordons or unplugged cards. So those that come first
// are held by decoys until the task has its own.
func (s *Site) grant(ctx context.Context, now state, r request, wanted []ask.Unit, need Need) (*placeholder, error) {
	node := now.Snapshot.Node
	var decoys []*placeholder
	defer func() { s.release(decoys...) }()
	// A whole grant is the best decoy, as long as there is room for another: to
	// give one back starts an epilog, during which Slurm grants nothing.
	for room := now.Free; ; {
		p, err := s.allocate(ctx, node, r)
		if err != nil {
			return nil, err
		} else if err = s.claim(ctx, now, p, need); err == nil {
			return p, nil
		}
		if decoys = append(decoys, p); !errors.Is(err, api.ErrUnavailable) || len(wanted) == 0 {
			return nil, err
		}
		room.CPUs, room.Mem = room.CPUs-p.has.CPUs, room.Mem-p.has.Mem
		if slices.ContainsFunc(wanted, p.covers) || room.CPUs < r.cpus || room.Mem < r.mem {
			break
		}
	}

	// Else the devices are taken one by one, and the wanted ones given back.
	err := s.giveBack(ctx, decoys)
	if decoys = nil; err != nil {
		return nil, err
	}
	var found []*placeholder
	for missing := slices.Clone(wanted); len(missing) > 0; {
		p, err := s.allocate(ctx, node, request{task: r.task, cpus: 1, gres: map[string]int{kindOf(missing[0]): 1}})
		if err != nil {
			break
		}
		if slices.ContainsFunc(missing, p.covers) {
			found, missing = append(found, p), slices.DeleteFunc(missing, p.covers)
		} else {
			decoys = append(decoys, p)
		}
	}
	if err := s.giveBack(ctx, found); err != nil {
		return nil, err
	}
	p, err := s.allocate(ctx, node, r)
	if err != nil {
		return nil, err
	} else if err = s.claim(ctx, now, p, need); err != nil {
		s.release(p)
		return nil, err
	}
	return p, nil
}

// giveBack releases placeholders, and returns when Slurm would grant others.
func (s *Site) giveBack(ctx context.Context, placeholders []*placeholder) error {
	s.release(placeholders...)
	for began, pause := time.Now(), shortestGap; ; pause = min(2*pause, time.Second) {
		now, err := s.refresh(ctx)
		if err != nil || !now.Snapshot.Node.Completing() {
			return err
		} else if time.Since(began) > epilogWait {
			return busy("a job has been completing on this node for %s", epilogWait)
		}
		sleep(ctx, pause)
	}
}

// claim claims those of Slurm's devices that the placeholder has, and any others.
// It records them first, so that the placeholder can outlast their release.
func (s *Site) claim(ctx context.Context, now state, p *placeholder, need Need) (err error) {
	if mayBeOutdated(now, p) {
		if now, err = s.refresh(ctx); err != nil {
			return err
		}
	}
	units := load.Locate(now.Units.All)
	granted := func(d api.Device) (api.State, string) {
		switch whole, fractions := units.Of(d); {
		case len(whole)+len(fractions) == 0:
			return now.Verdict(d)
		case len(whole) == 1 && p.covers(whole[0]):
			return now.Granted(d)
		default:
			return api.Slurm, "Slurm has granted another"
		}
	}
	var ids []string
	if len(p.has.GRES) > 0 {
		picks, err := need.Choose(granted)
		if err != nil {
			return err
		}
		for _, d := range slices.Concat(picks...) {
			if units.Has(d) {
				ids = append(ids, d.ID)
			}
		}
	}
	if err := s.book.record(entry{p.identity, ids}); err != nil {
		return err
	}
	err = need.Claim(func(d api.Device) (api.State, string) {
		if units.Has(d) && !slices.Contains(ids, d.ID) {
			return api.Slurm, "Slurm has granted another"
		}
		return granted(d)
	})
	if err == nil {
		p.devices = ids
	}
	return err
}

// mayBeOutdated reports whether a poll from before a grant could misjudge it. A
// job that it shows there may have ended, and one with a shard may have begun.
func mayBeOutdated(now state, p *placeholder) bool {
	fractions := slices.ContainsFunc(now.Snapshot.Node.GRES, func(g ask.GRES) bool { return ask.IsFraction(g.Name) })
	return slices.ContainsFunc(now.Units.All, func(unit ask.Unit) bool {
		verdict, _ := now.Granted(api.Device{Nodes: unit.Files})
		return p.covers(unit) && (fractions || verdict != api.Free)
	})
}
