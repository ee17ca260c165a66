package devicemgr

import (
	"context"
	"maps"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/names"
)

// maxKeepers is how many ids are remembered. Beyond it, those of cards that are
// neither plugged in nor held are forgotten.
const maxKeepers = 2 * api.MaxDevices

// keepers knows which card each base id belongs to: the first that was seen with
// it. The ledger decides between registries, and the state folder has a copy for
// the next boot. It is guarded by the registry's lock.
type keepers struct {
	// recorded are the ledger's, and pending those that it lacks. An observer's stay pending.
	recorded, pending ledger.Keepers
	// loaded is true once the state folder's have been added.
	loaded bool
	// copied is true if the state folder has been given those that are recorded.
	copied bool
	// news is signalled when some are pending.
	news chan struct{}
}

func newKeepers() *keepers { return &keepers{pending: ledger.Keepers{}, news: make(chan struct{}, 1)} }

func (k *keepers) of(base string) (ledger.Keeper, bool) {
	recorded, isRecorded := k.recorded[base]
	pending, isPending := k.pending[base]
	if !isRecorded {
		return pending, isPending
	}
	if isPending && pending.Card == recorded.Card && !pending.Ambiguous {
		return pending, true
	}
	return recorded, true
}

// follow takes what the ledger has. If that has lost its file, all are pending again.
func (k *keepers) follow(recorded ledger.Keepers) {
	if recorded == nil && k.recorded != nil {
		k.pending = k.all()
	}
	k.copied = k.copied && maps.Equal(recorded, k.recorded)
	k.recorded = recorded
	for base := range k.pending {
		now, _ := k.of(base)
		if inLedger, ok := recorded[base]; ok && inLedger == now {
			delete(k.pending, base)
		}
	}
}

// load adds those of the state folder, once.
func (k *keepers) load(stored ledger.Keepers) {
	if !k.loaded {
		maps.Copy(k.pending, stored)
		k.loaded = true
	}
}

func (k *keepers) all() ledger.Keepers {
	all := make(ledger.Keepers, len(k.recorded)+len(k.pending))
	maps.Copy(all, k.recorded)
	for base := range k.pending {
		all[base], _ = k.of(base)
	}
	return all
}

// note finds a keeper for each base that has none, and reports whether that changes
// a card's name. heldAt gives the port at which a task holds an id, or "".
func (k *keepers) note(cards []card, n naming, heldAt func(id string) string) (renamed bool) {
	if !k.loaded {
		return false
	}
	newcomers := map[string][]*card{}
	for i := range cards {
		c := &cards[i]
		switch keeper, known := k.of(c.base); {
		case c.fingerprint == "":
		case !known:
			newcomers[c.base] = append(newcomers[c.base], c)
		case keeper.Ambiguous && !n.isNamed(c.base):
			k.pending[c.base] = ledger.Keeper{Card: keeper.Card}
		}
	}
	for base, rivals := range newcomers {
		keeper := chooseKeeper(rivals, n, heldAt(base))
		k.pending[base] = keeper
		renamed = renamed || slices.ContainsFunc(rivals, func(c *card) bool { return c.fingerprint != keeper.Card })
	}
	return renamed
}

// chooseKeeper leaves the base to a card that has had it under a release that
// took lookalikes for twins. Of several that are new together, none gets it.
func chooseKeeper(rivals []*card, n naming, heldAt string) ledger.Keeper {
	base := rivals[0].base
	keeper := ledger.Keeper{Card: rivals[0].fingerprint, Ambiguous: n.isNamed(base)}
	if slices.ContainsFunc(rivals, func(c *card) bool { return c.fingerprint != keeper.Card }) {
		keeper.Card = ""
	}
	for _, c := range rivals {
		switch c.port {
		case "":
		case n.twins[base]:
			return ledger.Keeper{Card: c.fingerprint}
		case heldAt:
			keeper.Card = c.fingerprint
		}
	}
	return keeper
}

// trimKeepers keeps a table within maxKeepers.
func trimKeepers(table ledger.Keepers, s *survey) {
	if len(table) <= maxKeepers {
		return
	}
	present := make(map[string]bool, len(s.all))
	for i := range s.all {
		present[s.all[i].base] = true
	}
	for _, base := range slices.Sorted(maps.Keys(table)) {
		if len(table) > maxKeepers && !present[base] && len(s.byID[base]) == 0 {
			delete(table, base)
		}
	}
}

// rememberNames has what a survey shows of ids recorded, without waiting for that.
// The caller holds the lock.
func (r *Registry) rememberNames(s *survey) {
	k := r.keepers
	trimKeepers(k.pending, s)
	if r.reap == nil {
		return
	}
	if len(k.pending) > 0 {
		poke(k.news)
	}
	if r.state.dir == "" || !k.loaded || s.stall != nil {
		return
	}
	folder := names.Folder(r.state.dir)
	if recorded := k.recorded; !k.copied && len(k.pending) == 0 && recorded != nil {
		r.state.later.Add("keepers", func() error { return folder.WriteKeepers(recorded) })
		k.copied = true
	}
	r.twinRecords.update(s.all, r.naming(), r.stored.twins, folder, r.state.later)
}

// recordKeepers puts those that are pending into the ledger. It runs inside transact.
func (r *Registry) recordKeepers() error {
	if len(r.keepers.pending) == 0 {
		return nil
	}
	all := r.keepers.all()
	if len(all) > maxKeepers {
		trimKeepers(all, r.survey())
	}
	if err := r.ledger.WriteKeepers(all); err != nil {
		return err
	}
	clear(r.keepers.pending)
	r.readHost()
	return nil
}

// keepRecording is apart from the scans, so that no revocation waits for the ledger's lock.
func (r *Registry) keepRecording(ctx context.Context) {
	retryAtHints(ctx, r.keepers.news, func() error { return r.transact(ctx, r.recordKeepers) })
}
