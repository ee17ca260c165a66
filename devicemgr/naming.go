package devicemgr

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/names"
)

// A card gets its id in two steps, each of which changes nothing for most cards.
//
//	base   what its source calls it                            card-0001
//	name   with a fingerprint, if a lookalike keeps the base   card-0001-9f86d081
//	id     with its port, if a twin keeps the name             card-0001-9f86d081-1-2
//
// Lookalikes are different cards with one base. Twins have the same fingerprint too.

// cdiName is the attribute that has the full name of a device from a CDI spec.
const cdiName = "cdi.name"

// fingerprintOf is "" for a card of which only the id is known.
func fingerprintOf(identity string) string {
	if identity == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(identity))
	return hex.EncodeToString(sum[:8])
}

// withFingerprint cuts an id short if there is no room.
func withFingerprint(id, fingerprint string) string {
	const longestID = 200
	suffix := "-" + fingerprint[:8]
	return id[:min(len(id), longestID-len(suffix))] + suffix
}

// withPort is the id of a twin that does not keep its name.
func withPort(name, port string) string {
	whole := name + "-" + port
	if id := api.CleanID(whole); len(id) >= len([]rune(whole)) {
		return id
	}
	return withFingerprint(name, fingerprintOf(whole))
}

// naming is all that decides ids at one moment. Every registry on a host comes to the same.
type naming struct {
	keepers *keepers
	// twins are those in the ledger, and those that the state folder brings back.
	twins ledger.Twins
	// stored are the records of the twins that a cordon or a reservation names, by id.
	stored map[string]names.Twin
	// isNamed reports whether a cordon or a reservation names an id, or may.
	isNamed func(id string) bool
}

// naming is valid while the caller holds the lock.
func (r *Registry) naming() naming {
	n := naming{keepers: r.keepers, twins: r.host.Twins, isNamed: r.stored.namedIDs(r.configured)}
	if len(r.stored.twins) == 0 {
		return n
	}
	n.twins, n.stored = ledger.Twins{}, map[string]names.Twin{}
	for _, id := range slices.Sorted(maps.Keys(r.stored.twins)) {
		if twin := r.stored.twins[id]; n.isNamed(id) {
			n.twins[twin.Name], n.stored[id] = twin.Keeper, twin
		}
	}
	maps.Copy(n.twins, r.host.Twins)
	return n
}

// namedIDs returns naming.isNamed, which does its work only if it is called.
func (v stateView) namedIDs(configured []api.Reservation) func(id string) bool {
	reserved := sync.OnceValue(func() map[string]bool {
		ids, now := map[string]bool{}, time.Now()
		for _, r := range slices.Concat(configured, v.deeds.Reservations) {
			for _, id := range r.Devices {
				ids[id] = ids[id] || !over(r, now)
			}
		}
		return ids
	})
	return func(id string) bool {
		_, cordoned := v.cordons.reasons[id]
		return cordoned || v.cordons.err != nil || len(v.deeds.Unreadable) > 0 || reserved()[id]
	}
}

// apply gives cards their names and ids. A card takes its id with it from port to
// port, until a twin is seen beside it. From then on the port decides, so that nobody
// mistakes one twin for the other.
func (n naming) apply(cards []card) {
	for i := range cards {
		c := &cards[i]
		c.name = c.base
		if keeper, known := n.keepers.of(c.base); known && c.fingerprint != "" && c.fingerprint != keeper.Card {
			c.name = withFingerprint(c.base, c.fingerprint)
		}
		c.ID = c.name
		if keeper, twinned := n.twins[c.name]; twinned && c.port != "" && c.port != keeper {
			c.ID = withPort(c.name, c.port)
		}
	}
}

// surveyNames must precede surveyEstate. The caller holds the lock.
func (r *Registry) surveyNames(s *survey) {
	if len(s.cordons.reasons)+len(r.configured)+len(r.stored.deeds.Reservations) > 0 {
		s.otherIDs = r.naming().otherIDs(s.all)
	}
	for _, message := range r.stored.problems {
		s.addProblem("ids", message)
	}
	if r.unstored != nil && slices.ContainsFunc(s.all, func(c card) bool { return c.ID != c.base }) {
		s.addProblem("ids", "lookalikes and twins may have other ids after a reboot: "+r.unstored.Error())
	}
}

// otherIDs finds the cordons and reservations that may have been made for a card
// while it had another id. It returns those ids, by the one that the card has now.
func (n naming) otherIDs(cards []card) map[string][]string {
	others, away, mistaken := map[string][]string{}, n.twinsAway(cards), n.mistakenTwins(cards)
	for i := range cards {
		c := &cards[i]
		ids := slices.Concat(n.possibleIDs(c), n.storedTwins(c, away))
		if _, isStored := n.stored[c.name]; mistaken[c.name] && !isStored {
			ids = append(ids, c.name)
		}
		for _, id := range ids {
			if id != c.ID && n.isNamed(id) && !slices.Contains(others[c.ID], id) {
				others[c.ID] = append(others[c.ID], id)
			}
		}
	}
	return others
}

// possibleIDs are those that a card would have in other company, and those that
// it cannot be told not to have had.
func (n naming) possibleIDs(c *card) (ids []string) {
	if keeper, _ := n.keepers.of(c.base); c.name != c.base && (keeper.Card == "" || keeper.Ambiguous) {
		ids = append(ids, c.base)
	}
	if n.twins[c.name] == "" {
		ids = append(ids, c.name)
	}
	if c.port != "" {
		ids = append(ids, c.oldTwinID(), withPort(c.base, c.port))
	}
	if c.fingerprint != "" {
		name := withFingerprint(c.base, c.fingerprint)
		if name != c.name {
			ids = append(ids, name)
		}
		if c.port != "" {
			ids = append(ids, withPort(name, c.port))
		}
	}
	return ids
}

// mistakenTwins has the names that are tied to the port of a lookalike, as by a release
// that takes it for a twin. That port does not say which card had the name before.
func (n naming) mistakenTwins(cards []card) map[string]bool {
	mistaken := map[string]bool{}
	for i := range cards {
		if c := &cards[i]; c.name != c.base && c.port != "" && c.port == n.twins[c.base] {
			mistaken[c.base] = true
		}
	}
	return mistaken
}

// twinsAway has the ids of the stored twins that are not at their ports.
func (n naming) twinsAway(cards []card) map[string]bool {
	away := map[string]bool{}
	for id, twin := range n.stored {
		away[id] = !slices.ContainsFunc(cards, func(c card) bool { return c.name == twin.Name && c.port == twin.Port })
	}
	return away
}

// storedTwins are the ids of those that a card may be: the one of its port, and
// any that is away, unless the two have been seen together.
func (n naming) storedTwins(c *card, away map[string]bool) (ids []string) {
	for id, twin := range n.stored {
		if twin.Name == c.name && c.port != "" && (c.port == twin.Port || away[id] && !slices.Contains(twin.Others, c.port)) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// sameName reports whether two cards are one as far as their sources' names go.
func sameName(a, b *card) bool { return a.base == b.base && a.fingerprint == b.fingerprint }

// oldTwinID is what a release that knows no lookalikes calls the card as a twin.
func (c *card) oldTwinID() string { return api.CleanID(c.base + "-" + c.port) }

// oldIDs are what such a release may call the card, if it has another name here.
func (c *card) oldIDs() []string {
	switch {
	case c.name == c.base:
		return nil
	case c.port == "":
		return []string{c.base}
	default:
		return []string{c.base, c.oldTwinID()}
	}
}
