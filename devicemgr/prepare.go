package devicemgr

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/node"
	"github.com/hotbay/hotbay/internal/leaf/subprocess"
)

// ErrPrepare means that a device could not be made ready.
var ErrPrepare = errors.New("could not prepare")

// Prepare runs the prepare steps of the claim's devices, and returns the
// variables that the task should have. Call it once, and then Sync, whose
// grants will include the shared nodes and those that the steps have added.
func (c *Claim) Prepare(ctx context.Context) (map[string]string, error) {
	r := c.registry
	r.mu.Lock()
	all, env := slices.Clone(c.held), map[string]string{}
	maps.Copy(env, r.compose(nil).env)
	r.mu.Unlock()

	values, extras := map[string][]string{}, make([][]pin, len(all))
	for i, h := range all {
		own, extra, err := c.prepare(ctx, i, h.card)
		if err != nil {
			return nil, fmt.Errorf("%w %s: %w", ErrPrepare, h.card.ID, err)
		}
		for name, value := range own {
			if !slices.Contains(values[name], value) {
				values[name] = append(values[name], value)
			}
		}
		extras[i] = extra
	}
	for name, list := range values {
		env[name] = strings.Join(list, ",")
	}
	if len(slices.Concat(extras...)) == 0 {
		return env, nil
	}
	return env, r.transact(ctx, func() error { return c.extend(extras) })
}

// prepare looks at the shared nodes last, since a step may have made them.
func (c *Claim) prepare(ctx context.Context, index int, card card) (env map[string]string, extra []pin, err error) {
	if len(card.preparers)+len(card.releasers) > 0 {
		var unlock func()
		if ctx, unlock, err = c.registry.lockSteps(ctx, card.ID); err != nil {
			return nil, nil, err
		}
		defer unlock()
		defer c.registry.update(func() {
			if err == nil {
				c.held[index].prepared = true
				err = c.registry.save()
			}
		})
	}
	env = map[string]string{}
	maps.Copy(env, card.Env)
	var paths []string
	for _, name := range card.preparers {
		var added api.Preparation
		err := c.callStep(ctx, name, card, func(ctx context.Context, plugin Plugin, use api.Use) (err error) {
			preparer, ok := plugin.(Preparer)
			if !ok {
				return errors.New("it has no prepare step")
			}
			added, err = preparer.Prepare(ctx, use)
			return err
		})
		if err != nil {
			return nil, nil, err
		}
		maps.Copy(env, added.Env)
		paths = append(paths, added.Nodes...)
	}

	seen := slices.Clone(card.Nodes)
	for _, path := range slices.Concat(card.SharedNodes, paths) {
		shared := slices.Contains(card.SharedNodes, path)
		info, err := node.Stat(path)
		if err != nil && !shared {
			return nil, nil, err
		}
		if info.Shared = info.Shared || shared; err == nil && !slices.Contains(seen, path) {
			extra, seen = append(extra, pin{addNode(nil, path, info)[0], info}), append(seen, path)
		}
	}
	return env, extra, nil
}

// lockSteps also has the programs that the steps run inherit the lock. If this
// process is killed, a flasher that it had started then keeps the device from
// the next executor until it is done.
func (r *Registry) lockSteps(ctx context.Context, id string) (context.Context, func(), error) {
	lock, err := r.ledger.LockSteps(ctx, id)
	if err != nil {
		return ctx, func() {}, err
	}
	return subprocess.Inherit(ctx, lock.File), lock.Unlock, nil
}

// callStep calls one plug-in about one of the claim's cards. The caller holds
// the device's lock, so that of the tasks that share it, exactly one is told
// that it is the first, and one that it is the last.
func (c *Claim) callStep(ctx context.Context, name string, card card, call func(context.Context, Plugin, api.Use) error) error {
	r := c.registry
	r.mu.Lock()
	step := r.stepNamed(name)
	r.readHost()
	for _, h := range r.survey().byID[card.ID] {
		if h.Prepared && h.own != c {
			card.Holders = append(card.Holders, h.holder)
		}
	}
	r.mu.Unlock()

	err := errors.New("it is not in this executor's config")
	if step != nil {
		use := api.Use{Version: api.Version, Device: api.Inventory{Devices: []api.Item{card.Item}}.Clone().Devices[0], Holder: c.holder}
		err = step.call(ctx, func(ctx context.Context) error { return call(ctx, step.Plugin, use) })
	}
	if err != nil {
		return fmt.Errorf("plug-in %s: %w", name, err)
	}
	return nil
}

// extend adds nodes to each device. It runs inside transact.
func (c *Claim) extend(extras [][]pin) error {
	s, extended := c.registry.survey(), slices.Clone(c.held)
	for i := range extended {
		h := &extended[i]
		added := withPins(nil, extras[i], new(nodeWatch))
		if rival, taken := s.rival(exclusiveKeys("", added), h.card.ID, c); taken {
			return fmt.Errorf("%w %s: a node that was added to it is held by task %s", ErrPrepare, h.card.ID, rival.holder.Task)
		}
		if h.extra = extras[i]; !h.away {
			h.card.nodes = keepNames(withPins(h.card.nodes, h.extra, new(nodeWatch)), h.card.nodes)
		}
	}
	return c.replace(extended)
}

// replace records what the claim holds, or else leaves it as it was.
func (c *Claim) replace(all []held) error {
	before := c.held
	c.held = all
	err := c.registry.save()
	if err != nil {
		c.held = before
	}
	return err
}
