package naming

import (
	"maps"
	"reflect"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
)

// MaxKeepers is how many ids are remembered. Beyond it, those of cards that are
// neither plugged in nor held are forgotten.
const MaxKeepers = 2 * api.MaxDevices

// keepers knows which card each base id belongs to: the first that was seen with
// it. The ledger decides between registries, and the state folder has a copy.
type keepers struct {
	// recorded are the ledger's, and pending those that it lacks. An observer's stay pending.
	recorded, pending ledger.Keepers
	// loaded is true once the state folder's have been added.
	loaded bool
	// copied is true if the state folder has been given those that are recorded.
	copied bool
}

func (k *keepers) of(base string) (ledger.Keeper, bool) {
	recorded, isRecorded := k.recorded[base]
	pending, isPending := k.pending[base]
	if !isRecorded || isPending && pending.Card == recorded.Card && !pending.Ambiguous {
		return pending, isPending
	}
	return recorded, true
}

// follow takes what the ledger has. If that has lost its file, all are pending again.
func (k *keepers) follow(view ledger.View) {
	if view.Keepers == nil && k.recorded != nil {
		k.pending = k.all()
	}
	k.copied = k.copied && reflect.DeepEqual(view.Keepers, k.recorded) // which is quick for one and the same map
	k.recorded = view.Keepers
	for base := range k.pending {
		now, _ := k.of(base)
		if inLedger, ok := k.recorded[base]; ok && inLedger == now {
			delete(k.pending, base)
		}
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

// assign is [Namer.AssignKeepers]. It calls heldPorts only if a base is new.
func (k *keepers) assign(cards []device.Card, rules Rules, heldPorts func() map[string]string) (renamed bool) {
	newcomers := map[string][]*device.Card{}
	for i := range cards {
		c := &cards[i]
		switch keeper, known := k.of(c.Base); {
		case c.Fingerprint == "":
		case !known:
			newcomers[c.Base] = append(newcomers[c.Base], c)
		case keeper.Ambiguous && !rules.isReferenced(c.Base):
			k.pending[c.Base] = ledger.Keeper{Card: keeper.Card}
		}
	}
	if len(newcomers) == 0 {
		return false
	}
	held := heldPorts()
	for base, rivals := range newcomers {
		keeper := chooseKeeper(rivals, rules, held[base])
		k.pending[base] = keeper
		renamed = renamed || slices.ContainsFunc(rivals, func(c *device.Card) bool { return c.Fingerprint != keeper.Card })
	}
	return renamed
}

// chooseKeeper leaves the base to a card that has had it under a release that
// took lookalikes for twins. Of several that are new together, none gets it.
func chooseKeeper(rivals []*device.Card, rules Rules, heldPort string) ledger.Keeper {
	base := rivals[0].Base
	keeper := ledger.Keeper{Card: rivals[0].Fingerprint, Ambiguous: rules.isReferenced(base)}
	if slices.ContainsFunc(rivals, func(c *device.Card) bool { return c.Fingerprint != keeper.Card }) {
		keeper.Card = ""
	}
	for _, c := range rivals {
		switch c.Port {
		case "":
		case rules.twins[base]:
			return ledger.Keeper{Card: c.Fingerprint}
		case heldPort:
			keeper.Card = c.Fingerprint
		}
	}
	return keeper
}
