package naming

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/namestore"
)

// maxOtherPorts is how many ports of its twins a stored twin has. A card on any
// other is taken for it while it is away.
const maxOtherPorts = 1000

// RecordTwins puts the twins in a scan into the ledger, before the scan is published.
// Until that succeeds their ids collide, which withholds them. It takes the lock.
func (n *Namer) RecordTwins(ctx context.Context, scan []device.Card) {
	n.monitor.Lock()
	unrecorded := n.HasUnrecordedTwins(scan)
	n.monitor.Unlock()
	if !unrecorded {
		return
	}
	_ = n.ledger.Transact(ctx, func() error { // the next poll of the ledger has it scanned again
		n.AssignKeepers(scan)
		twins := n.newTwins(scan, n.incumbents(scan[0].Origin))
		maps.Copy(twins, n.ledger.View().Twins)
		return n.ledger.Modify(func(l *ledger.Ledger) error { return l.WriteTwins(twins) })
	})
}

// HasUnrecordedTwins reports whether a scan has twins that the ledger lacks.
func (n *Namer) HasUnrecordedTwins(scan []device.Card) bool {
	// This spares most scans a copy of their cards.
	mayHaveTwins := repeatsABase(scan) || len(n.state.View().Twins) > 0
	return mayHaveTwins && len(n.newTwins(scan, nil)) > 0
}

func repeatsABase(scan []device.Card) bool {
	bases := make([]string, len(scan))
	for i := range scan {
		bases[i] = scan[i].Base
	}
	slices.Sort(bases) // which is quick for what a source has sorted
	return len(slices.Compact(bases)) < len(scan)
}

// newTwins finds the twins that the ledger does not have: those that are on several
// ports, and those that the state folder brings back. An incumbent keeps its name.
func (n *Namer) newTwins(scan []device.Card, incumbents map[string]string) ledger.Twins {
	cards, rules, recorded := slices.Clone(scan), n.Rules(), n.ledger.View().Twins
	rules.Apply(cards)
	found := ledger.Twins{}
	ports := make(map[[2]string]string, len(cards))
	for i := range cards {
		c := &cards[i]
		if _, isRecorded := recorded[c.Name]; isRecorded || c.Port == "" {
			continue
		}
		same := [2]string{c.Name, c.Fingerprint}
		if keeper, stored := rules.twins[c.Name]; stored {
			found[c.Name] = keeper
		} else if other, seen := ports[same]; seen && other != c.Port {
			found[c.Name] = incumbents[c.Name]
		}
		ports[same] = c.Port
	}
	return found
}

// incumbents says at which port each name has been in use. It prefers the card that
// a task holds to the one that the source found last.
func (n *Namer) incumbents(source *device.Origin) map[string]string {
	ports, cards := map[string]string{}, slices.Clone(n.cards)
	n.Rules().Apply(cards) // the transaction may have brought news of their names
	for _, c := range cards {
		if c.Origin == source {
			ports[c.Name] = c.Port
		}
	}
	maps.Copy(ports, n.ledger.HeldPorts())
	return ports
}

// syncStoredTwins keeps a record in the state folder of each twin that is referenced,
// and of no other.
func (n *Namer) syncStoredTwins() {
	rules, stored, folder := n.Rules(), n.state.View().Twins, namestore.Folder(n.state.Path)
	for id, twin := range rules.referencedTwins(n.cards) {
		if before, ok := stored[id]; !ok || len(before.Others) != len(twin.Others) {
			n.state.Background.Add("twin "+id, func() error { return folder.WriteTwin(id, twin) })
		}
	}
	maps.DeleteFunc(n.removedTwins, func(id string, _ bool) bool { return rules.isReferenced(id) })
	for id, twin := range stored {
		// A registry that does not see them may not know the config either.
		if !n.removedTwins[id] && !rules.isReferenced(id) && slices.ContainsFunc(n.cards, func(c device.Card) bool { return c.Name == twin.Name }) {
			n.removedTwins[id] = true
			n.state.Background.Add("twin "+id, func() error { return folder.RemoveTwin(id) })
		}
	}
}

// StoreTwins writes the records of the twins among some ids now, even for an observer.
// It takes the lock.
func (n *Namer) StoreTwins(ids ...string) error {
	err := n.state.Read(n.monitor.Context)
	n.monitor.Lock()
	records := n.Rules().referencedTwins(n.cards)
	n.monitor.Unlock()
	for _, id := range ids {
		if twin, isTwin := records[id]; isTwin {
			err = errors.Join(err, namestore.Folder(n.state.Path).WriteTwin(id, twin))
		}
	}
	return err
}

// referencedTwins returns the records as they should be, by id.
func (r Rules) referencedTwins(cards []device.Card) map[string]namestore.Twin {
	portsOf, records := map[string][]string{}, map[string]namestore.Twin{}
	mistaken := r.mistakenTwins(cards)
	for i := range cards {
		c := &cards[i]
		keeper, twinned := r.twins[c.Name]
		if !twinned || c.Port == "" {
			continue
		}
		portsOf[c.Name] = append(portsOf[c.Name], c.Port)
		for id, port := range map[string]string{c.Name: keeper, c.ID: c.Port} {
			if mistaken[id] {
				port = ""
			}
			if r.isReferenced(id) {
				records[id] = namestore.Twin{Name: c.Name, Keeper: keeper, Port: port}
			}
		}
	}
	for id, twin := range records {
		stored, isStored := r.stored[id]
		if isStored {
			twin = stored
		}
		ports := portsOf[twin.Name]
		if twin.Port != "" && (!isStored || slices.Contains(ports, twin.Port)) {
			for _, port := range ports {
				if port != twin.Port && !slices.Contains(twin.Others, port) && len(twin.Others) < maxOtherPorts {
					twin.Others = append(slices.Clip(twin.Others), port)
				}
			}
		}
		records[id] = twin
	}
	return records
}
