package claims

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/discovery"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/internal/leaf/flock"
	"github.com/hotbay/hotbay/internal/leaf/subprocess"
)

// ErrPrepare is devicemgr.ErrPrepare.
var ErrPrepare = errors.New("could not prepare")

// These are devicemgr.Preparer and devicemgr.Releaser.
type (
	preparer interface {
		Prepare(context.Context, api.Use) (api.Preparation, error)
	}
	releaser interface {
		Release(context.Context, api.Use) error
	}
)

// Prepare is devicemgr.Claim.Prepare.
func (c *Claim) Prepare(ctx context.Context) (map[string]string, error) {
	t, env := c.table, map[string]string{}
	t.monitor.Lock()
	all := slices.Clone(c.held)
	maps.Copy(env, t.chain.Inventory().Env)
	t.monitor.Unlock()

	values, extras := map[string][]string{}, make([][]device.Pin, len(all))
	for i, h := range all {
		own, extra, err := c.prepareCard(ctx, i, h.Card)
		if err != nil {
			return nil, fmt.Errorf("%w %s: %w", ErrPrepare, h.Card.ID, err)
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
	if len(slices.Concat(extras...)) > 0 {
		if err := t.ledger.Transact(ctx, func() error { return c.extend(extras) }); err != nil {
			return nil, err
		}
	}
	t.monitor.Lock()
	defer t.monitor.Unlock()
	c.ready = true
	return env, nil
}

// prepareCard checks the shared nodes last, since a step may have made them.
func (c *Claim) prepareCard(ctx context.Context, index int, card device.Card) (env map[string]string, extra []device.Pin, err error) {
	if len(card.Preparers)+len(card.Releasers) > 0 {
		var unlock func()
		if ctx, unlock, err = c.lockSteps(ctx, card.ID); err != nil {
			return nil, nil, err
		}
		defer unlock()
		defer c.table.monitor.UpdateOnly(monitor.Claims, func() {
			if err == nil {
				c.held[index].prepared = true
				c.table.save(c)
				err = c.table.ledger.Unsaved()
			}
		})
	}
	env = map[string]string{}
	maps.Copy(env, card.Env)
	var paths []string
	for _, name := range card.Preparers {
		if c.Abandoned.Load() {
			return nil, nil, errors.New("its task is ending")
		}
		added, err := c.callStep(ctx, name, card, prepare)
		if err == nil && !c.Abandoned.Load() {
			err = c.awaitCard(ctx, index, &card)
		}
		if err != nil {
			return nil, nil, err
		}
		maps.Copy(env, added.Env)
		paths = append(paths, added.Nodes...)
	}

	seen := slices.Clone(card.Nodes)
	for _, path := range slices.Concat(card.SharedNodes, paths) {
		shared := slices.Contains(card.SharedNodes, path)
		info, err := device.Stat(path)
		if err != nil && !shared {
			return nil, nil, err
		}
		if err == nil && !slices.Contains(seen, path) {
			info.Shared = info.Shared || shared
			extra = append(extra, device.Pin{Node: info.Node(path), Info: info})
			seen = append(seen, path)
		}
	}
	return env, extra, nil
}

// awaitCard follows a step, which may have power-cycled the card. It returns when the card
// is back, and gives it the paths that it has now.
func (c *Claim) awaitCard(ctx context.Context, index int, card *device.Card) error {
	// The first is for the holder's own timer to go first, and the second for the card's drivers.
	const margin, nodesTime = time.Second, 5 * time.Second
	t := c.table
	t.chain.Rescan(ctx, time.Second, func(o *device.Origin, _ bool) bool { return o == card.Origin && o.Class != "" })
	var now device.Card
	await := func(timeout time.Duration, nodes int) bool {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return t.monitor.WaitUntil(ctx, func() bool {
			found, present := c.held[index].locate(t.chain.Inventory().Set, t.pins)
			if present {
				now = found
			}
			return present && len(found.Nodes) >= nodes
		})
	}
	if !await(max(c.Held()[index].ReplugWait, prepareWait)+margin, 0) {
		return cmp.Or(context.Cause(ctx), fmt.Errorf("%w: it was unplugged, and has not come back", api.ErrUnavailable))
	}
	await(nodesTime, len(card.Nodes))
	card.Nodes = now.Nodes
	return nil
}

// extend adds nodes to each device. It runs in a transaction.
func (c *Claim) extend(extras [][]device.Pin) error {
	index, extended, unwatched := c.table.currentIndex(), slices.Clone(c.held), new(device.Watch)
	for i := range extended {
		h := &extended[i]
		h.extra = extras[i]
		if rival, taken := index.rival(device.Keys("", withPins(nil, h.extra, unwatched)), h.Card.ID, c); taken {
			return fmt.Errorf("%w %s: a node that was added to it is held by task %s", ErrPrepare, h.Card.ID, rival.claim.Holder.Task)
		}
		if !h.Away {
			h.Card.DevNodes = keepNames(withPins(h.Card.DevNodes, h.extra, unwatched), h.Card.DevNodes)
		}
	}
	return c.replace(extended)
}

// lockSteps takes a device's lock, and has the programs that the steps run inherit it.
// If this process is killed, a flasher that it had started then keeps the device from
// the next executor until it is done.
func (c *Claim) lockSteps(ctx context.Context, id string) (context.Context, func(), error) {
	lock, err := c.table.ledger.LockSteps(ctx, id)
	if err != nil {
		return ctx, func() {}, err
	}
	return subprocess.Inherit(ctx, lock), func() { _ = flock.Release(lock) }, nil // closing unlocks too
}

// stepFunc is prepare or release.
type stepFunc func(ctx context.Context, plugin any, use api.Use) (api.Preparation, error)

func prepare(ctx context.Context, plugin any, use api.Use) (api.Preparation, error) {
	if p, ok := plugin.(preparer); ok {
		return p.Prepare(ctx, use)
	}
	return api.Preparation{}, errors.New("it has no prepare step")
}

func release(ctx context.Context, plugin any, use api.Use) (api.Preparation, error) {
	if r, ok := plugin.(releaser); ok {
		return api.Preparation{}, r.Release(ctx, use)
	}
	return api.Preparation{}, errors.New("it has no release step")
}

// callStep calls one plug-in about one of the claim's cards. The caller holds
// the device's lock, so that of the tasks that share it, exactly one is told
// that it is the first, and one that it is the last.
func (c *Claim) callStep(ctx context.Context, name string, card device.Card, call stepFunc) (result api.Preparation, err error) {
	t := c.table
	t.monitor.Lock()
	step := t.chain.Step(name)
	for _, h := range t.indexAfter(new(Index), new(discovery.Inventory), t.ledger.Read().Peers).byID[card.ID] {
		if h.Prepared && h.own != c {
			card.Holders = append(card.Holders, h.claim.Holder)
		}
	}
	t.monitor.Unlock()

	use := api.Use{Version: api.Version, Device: api.Inventory{Devices: []api.Item{card.Item}}.Clone().Devices[0], Holder: c.holder}
	err = step.Call(ctx, func(ctx context.Context, plugin any) (err error) {
		result, err = call(ctx, plugin, use)
		return err
	})
	if err != nil {
		err = fmt.Errorf("plug-in %s: %w", name, err)
	}
	return result, err
}
