package naming

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/devicemgr/internal/namestore"
	"github.com/hotbay/hotbay/devicemgr/internal/statedir"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// Namer remembers which card has which id: in the ledger for the other registries,
// and in the state folder for the next boot. Its callers hold the lock, unless a
// method says otherwise.
type Namer struct {
	monitor *monitor.Monitor
	ledger  *ledger.Replica
	state   *statedir.Dir
	// referenced returns Rules.isReferenced as it is now.
	referenced func() func(id string) bool

	keepers keepers
	// unrecorded is signalled when some keepers are pending.
	unrecorded chan struct{}
	// cards are those of the latest call to Remember.
	cards []device.Card
	// removedTwins are the ids whose records this registry has removed. It does so
	// once, since the config of another may reference them.
	removedTwins map[string]bool
}

// New returns a namer that follows the replica.
func New(m *monitor.Monitor, replica *ledger.Replica, state *statedir.Dir, referenced func() func(id string) bool) *Namer {
	n := &Namer{
		monitor: m, ledger: replica, state: state, referenced: referenced,
		keepers:    keepers{pending: ledger.Keepers{}, loaded: state.Path == ""},
		unrecorded: make(chan struct{}, 1), removedTwins: map[string]bool{},
	}
	replica.OnRead = n.keepers.follow
	// This is apart from the scans, so that no revocation waits for the ledger's lock.
	m.OnSignal(n.unrecorded, func() error { return replica.Transact(m.Context, n.RecordKeepers) })
	return n
}

// LoadKeepers takes over the state folder's keepers, at the first read that goes well.
func (n *Namer) LoadKeepers() {
	if view := n.state.View(); !n.keepers.loaded && view.Cordons.Err == nil {
		maps.Copy(n.keepers.pending, view.Keepers)
		n.keepers.loaded = true
	}
}

// Rules are valid until the lock is released.
func (n *Namer) Rules() Rules {
	recorded, stored := n.ledger.View().Twins, n.state.View().Twins
	r := Rules{keepers: &n.keepers, twins: recorded, isReferenced: n.referenced()}
	if len(stored) == 0 {
		return r
	}
	r.twins = ledger.Twins{}
	r.stored = map[string]namestore.Twin{}
	for _, id := range slices.Sorted(maps.Keys(stored)) {
		if r.isReferenced(id) {
			r.twins[stored[id].Name] = stored[id].Keeper
			r.stored[id] = stored[id]
		}
	}
	maps.Copy(r.twins, recorded)
	return r
}

// AssignKeepers finds a keeper for each base that has none, and reports whether that
// changes a card's name.
func (n *Namer) AssignKeepers(cards []device.Card) (renamed bool) {
	return n.keepers.loaded && n.keepers.assign(cards, n.Rules(), n.ledger.HeldPorts)
}

// Remember has the ids of the host's cards recorded, without waiting for that.
func (n *Namer) Remember(cards []device.Card) {
	n.cards = cards
	k := &n.keepers
	n.trim(k.pending)
	if n.ledger.IsObserver() {
		return
	}
	if len(k.pending) > 0 {
		wake.Signal(n.unrecorded)
	}
	if n.state.Path == "" || !k.loaded || n.state.Stall() != nil {
		return
	}
	if recorded := k.recorded; !k.copied && len(k.pending) == 0 && recorded != nil {
		n.state.Background.Add("keepers", func() error { return namestore.Folder(n.state.Path).WriteKeepers(recorded) })
		k.copied = true
	}
	n.syncStoredTwins()
}

// RecordKeepers puts those that are pending into the ledger. It runs in a transaction.
func (n *Namer) RecordKeepers() error {
	if len(n.keepers.pending) == 0 {
		return nil
	}
	all := n.keepers.all()
	n.trim(all)
	return n.ledger.Modify(func(l *ledger.Ledger) error {
		err := l.WriteKeepers(all)
		if err == nil {
			clear(n.keepers.pending)
		}
		return err
	})
}

// trim keeps a table within MaxKeepers.
func (n *Namer) trim(table ledger.Keepers) {
	if len(table) <= MaxKeepers {
		return
	}
	inUse := n.ledger.HeldPorts()
	for i := range n.cards {
		inUse[n.cards[i].Base] = n.cards[i].Port
	}
	for _, base := range slices.Sorted(maps.Keys(table)) {
		if _, used := inUse[base]; len(table) > MaxKeepers && !used {
			delete(table, base)
		}
	}
}

// Problems are for the operator of a host with these cards.
func (n *Namer) Problems(cards []device.Card) []error {
	problems := n.state.View().NameProblems
	if err := n.state.BackgroundErr(); err != nil && slices.ContainsFunc(cards, func(c device.Card) bool { return c.ID != c.Base }) {
		return append(slices.Clip(problems), fmt.Errorf("lookalikes and twins may have other ids after a reboot: %w", err))
	}
	return problems
}
