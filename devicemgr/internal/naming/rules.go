// Package naming gives cards their ids, and every registry on a host comes to the same.
//
// A card gets its id in two steps, each of which changes nothing for most cards.
//
//	base   what its source calls it                            card-0001
//	name   with a fingerprint, if a lookalike keeps the base   card-0001-9f86d081
//	id     with its port, if a twin keeps the name             card-0001-9f86d081-1-2
//
// Lookalikes are different cards with one base. Twins have the same fingerprint too.
// An id is referenced if a cordon or a reservation has it.
package naming

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/namestore"
)

// Fingerprint is "" for a card of which only the id is known.
func Fingerprint(identity string) string {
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
	return withFingerprint(name, Fingerprint(whole))
}

// Rules are all that decides ids at one moment.
type Rules struct {
	keepers *keepers
	// twins are those in the ledger, and those that the state folder brings back.
	twins ledger.Twins
	// stored are the records of the twins that are referenced, by id.
	stored map[string]namestore.Twin
	// isReferenced is true also of an id that may be.
	isReferenced func(id string) bool
}

// Apply gives cards their names and ids. A card takes its id with it from port to
// port, until a twin is seen beside it. From then on the port decides, so that nobody
// mistakes one twin for the other.
func (r Rules) Apply(cards []device.Card) {
	for i := range cards {
		c := &cards[i]
		c.Name = c.Base
		if keeper, known := r.keepers.of(c.Base); known && c.Fingerprint != "" && c.Fingerprint != keeper.Card {
			c.Name = withFingerprint(c.Base, c.Fingerprint)
		}
		c.ID = c.Name
		if keeper, twinned := r.twins[c.Name]; twinned && c.Port != "" && c.Port != keeper {
			c.ID = withPort(c.Name, c.Port)
		}
	}
}

// FormerIDs finds the referenced ids that a card may have had, by the id that it has now.
func (r Rules) FormerIDs(cards []device.Card) map[string][]string {
	former := map[string][]string{}
	away, mistaken := r.twinsAway(cards), r.mistakenTwins(cards)
	for i := range cards {
		c := &cards[i]
		ids := slices.Concat(r.possibleIDs(c), r.storedTwins(c, away))
		if _, isStored := r.stored[c.Name]; mistaken[c.Name] && !isStored {
			ids = append(ids, c.Name)
		}
		for _, id := range ids {
			if id != c.ID && r.isReferenced(id) && !slices.Contains(former[c.ID], id) {
				former[c.ID] = append(former[c.ID], id)
			}
		}
	}
	return former
}

// possibleIDs are those that a card would have beside other cards, and those that
// cannot be ruled out.
func (r Rules) possibleIDs(c *device.Card) (ids []string) {
	if keeper, _ := r.keepers.of(c.Base); c.Name != c.Base && (keeper.Card == "" || keeper.Ambiguous) {
		ids = append(ids, c.Base)
	}
	if r.twins[c.Name] == "" {
		ids = append(ids, c.Name)
	}
	if c.Port != "" {
		ids = append(ids, legacyTwinID(c), withPort(c.Base, c.Port))
	}
	if c.Fingerprint != "" {
		name := withFingerprint(c.Base, c.Fingerprint)
		if name != c.Name {
			ids = append(ids, name)
		}
		if c.Port != "" {
			ids = append(ids, withPort(name, c.Port))
		}
	}
	return ids
}

// mistakenTwins has the names that are tied to the port of a lookalike, as by a release
// that takes it for a twin. That port does not say which card had the name before.
func (r Rules) mistakenTwins(cards []device.Card) map[string]bool {
	mistaken := map[string]bool{}
	for i := range cards {
		if c := &cards[i]; c.Name != c.Base && c.Port != "" && c.Port == r.twins[c.Base] {
			mistaken[c.Base] = true
		}
	}
	return mistaken
}

// twinsAway has the ids of the stored twins that are not at their ports.
func (r Rules) twinsAway(cards []device.Card) map[string]bool {
	away := map[string]bool{}
	for id, twin := range r.stored {
		away[id] = !slices.ContainsFunc(cards, func(c device.Card) bool { return c.Name == twin.Name && c.Port == twin.Port })
	}
	return away
}

// storedTwins are the ids of those that a card may be: the one of its port, and
// any that is away, unless the two have been seen together.
func (r Rules) storedTwins(c *device.Card, away map[string]bool) (ids []string) {
	for id, twin := range r.stored {
		if twin.Name == c.Name && c.Port != "" && (c.Port == twin.Port || away[id] && !slices.Contains(twin.Others, c.Port)) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// legacyTwinID is what a release that knows no lookalikes calls the card as a twin.
func legacyTwinID(c *device.Card) string { return api.CleanID(c.Base + "-" + c.Port) }

// LegacyIDs are what a release that knows no lookalikes may call the card, if it has
// another name here.
func LegacyIDs(c *device.Card) []string {
	switch {
	case c.Name == c.Base:
		return nil
	case c.Port == "":
		return []string{c.Base}
	default:
		return []string{c.Base, legacyTwinID(c)}
	}
}
