package devicemgr

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/names"
	"github.com/hotbay/hotbay/internal/leaf/lane"
)

// newTwins finds the twins among the cards that the ledger does not have: those that
// are on several ports, and those that the state folder brings back. incumbents says
// at which port a name was in use before: that card keeps it. The caller holds the lock.
func (r *Registry) newTwins(cards []card, incumbents map[string]string) ledger.Twins {
	n, found := r.naming(), ledger.Twins{}
	n.apply(cards)
	ports := make(map[[2]string]string, len(cards))
	for i := range cards {
		c := &cards[i]
		if _, recorded := r.host.Twins[c.name]; recorded || c.port == "" {
			continue
		}
		same := [2]string{c.name, c.fingerprint}
		if keeper, stored := n.twins[c.name]; stored {
			found[c.name] = keeper
		} else if other, seen := ports[same]; seen && other != c.port {
			found[c.name] = incumbents[c.name]
		}
		ports[same] = c.port
	}
	return found
}

// possibleTwins spares most scans the making of cards. The caller holds the lock.
func (r *Registry) possibleTwins(f *feed, devices []Device) []card {
	ids := make(map[string]struct{}, len(devices))
	for i := range devices {
		ids[devices[i].ID] = struct{}{}
	}
	if len(ids) == len(devices) && len(r.stored.twins) == 0 {
		return nil
	}
	return f.appendFound(nil, devices)
}

// recordTwins puts the twins in a scan into the ledger, before the scan is
// published. Until that succeeds their ids collide, which withholds them.
func (r *Registry) recordTwins(ctx context.Context, f *feed, devices []Device) {
	r.mu.Lock()
	cards := r.possibleTwins(f, devices)
	none := len(r.newTwins(cards, nil)) == 0
	r.mu.Unlock()
	if none {
		return
	}
	_ = r.transact(ctx, func() error {
		s := r.survey()
		r.keepers.note(cards, r.naming(), s.heldAt)
		twins := r.newTwins(cards, s.incumbents(f))
		maps.Copy(twins, r.host.Twins)
		err := r.ledger.WriteTwins(twins)
		r.readHost()
		return err
	})
}

// hasUnrecordedTwins reports whether recordTwins has failed for the latest scan.
// The caller holds the lock.
func (r *Registry) hasUnrecordedTwins(f *feed) bool {
	return f.source != nil && len(r.newTwins(r.possibleTwins(f, f.findings.Devices), nil)) > 0
}

// incumbents prefers the card that a task holds to the one seen last.
func (s *survey) incumbents(f *feed) map[string]string {
	ports := map[string]string{}
	for i := range s.all {
		if c := &s.all[i]; c.feed == f {
			ports[c.name] = c.port
		}
	}
	for id := range s.byID {
		ports[id] = s.heldAt(id)
	}
	return ports
}

// heldAt is the port at which a task holds an id, or "".
func (s *survey) heldAt(id string) string {
	if holds := s.byID[id]; len(holds) > 0 {
		return holds[0].Port
	}
	return ""
}

// maxOtherPorts is how many ports of its twins a stored twin has. A card on any
// other is taken for it while it is away.
const maxOtherPorts = 1000

// twinRecords keeps a record in the state folder of each twin that a cordon or a
// reservation names, and of no other. It is guarded by the registry's lock.
type twinRecords struct {
	// removed are the ids whose records this registry has removed. It does so once,
	// since the config of another may name them.
	removed map[string]bool
}

func (t *twinRecords) update(cards []card, n naming, stored map[string]names.Twin, folder names.Folder, later *lane.Queue) {
	for id, twin := range namedTwins(cards, n) {
		if before, ok := stored[id]; !ok || len(before.Others) != len(twin.Others) {
			later.Add("twin "+id, func() error { return folder.WriteTwin(id, twin) })
		}
	}
	maps.DeleteFunc(t.removed, func(id string, _ bool) bool { return n.isNamed(id) })
	for id, twin := range stored {
		// A registry that does not see them may not know the config either.
		if !t.removed[id] && !n.isNamed(id) && slices.ContainsFunc(cards, func(c card) bool { return c.name == twin.Name }) {
			t.removed[id] = true
			later.Add("twin "+id, func() error { return folder.RemoveTwin(id) })
		}
	}
}

// storeTwinsNow writes the records of the twins among some ids, even for an observer.
func (r *Registry) storeTwinsNow(ids []string) error {
	err := r.state.read(r.ctx)
	r.mu.Lock()
	records := namedTwins(r.survey().all, r.naming())
	r.mu.Unlock()
	for _, id := range ids {
		if twin, isTwin := records[id]; isTwin {
			err = errors.Join(err, names.Folder(r.state.dir).WriteTwin(id, twin))
		}
	}
	return err
}

// namedTwins returns the records as they should be, by id.
func namedTwins(cards []card, n naming) map[string]names.Twin {
	portsOf, records := map[string][]string{}, map[string]names.Twin{}
	mistaken := n.mistakenTwins(cards)
	for i := range cards {
		c := &cards[i]
		keeper, twinned := n.twins[c.name]
		if !twinned || c.port == "" {
			continue
		}
		portsOf[c.name] = append(portsOf[c.name], c.port)
		for id, port := range map[string]string{c.name: keeper, c.ID: c.port} {
			if mistaken[id] {
				port = ""
			}
			if n.isNamed(id) {
				records[id] = names.Twin{Name: c.name, Keeper: keeper, Port: port}
			}
		}
	}
	for id, twin := range records {
		stored, isStored := n.stored[id]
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
