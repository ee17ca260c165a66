package upkeep

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/records"
)

const (
	// storeEvery is how far a record may lag for a device that is pulled while no executor runs.
	storeEvery = 10 * time.Minute
	// forgetAfter is for a device that has no name, and is not switched off.
	forgetAfter = 7 * 24 * time.Hour
)

type sighting struct {
	records.Sighting
	present bool
	// stored is when it was last queued for the disk.
	stored time.Time
}

// NotePresence remembers which cards are there. It stores that in the background, unless
// the registry only observes.
func (m *Manager) NotePresence(cards []device.Card, store bool) {
	now, there := time.Now().Truncate(time.Second).UTC(), map[string]*device.Card{}
	var followed []string
	for name, class := range m.Classes {
		if class.hasRecords() || class.ReplugWait > 0 {
			followed = append(followed, name)
		}
	}
	for i := range cards {
		if c := &cards[i]; (c.GivenName != "" || slices.Contains(followed, c.Class)) && !c.Dropped {
			there[c.ID] = c
		}
	}
	var changed bool
	for id, c := range there {
		s := m.sightings[id]
		s.Sighting, s.present = records.Sighting{Class: c.Class, Attributes: c.Attributes, Seen: now}, true
		if now.Sub(s.stored) >= storeEvery {
			s.stored, changed = now, true
		}
		m.sightings[id] = s
	}
	for id, s := range m.sightings {
		if s.present && there[id] == nil {
			s.present, s.Seen, changed = false, now, true
			m.sightings[id] = s
		} else if now.Sub(s.Seen) >= forgetAfter && m.Labels[id].Name == "" {
			delete(m.sightings, id)
		}
	}
	if changed && store && m.state.Path != "" {
		m.storeSightings()
	}
}

func (m *Manager) storeSightings() {
	sightings, labels := maps.Clone(m.sightings), m.Labels
	m.state.Background.Add("sightings", func() error {
		return records.Update(context.Background(), m.state.Path, func(table records.Table) error {
			for id, s := range sightings {
				if s.Seen.After(table[id].Seen) {
					table.Edit(id, func(r *records.Record) { r.Sighting = s.Sighting })
				}
			}
			maps.DeleteFunc(table, func(id string, r records.Record) bool { return labels[id].Name == "" && isForgotten(r) })
			return nil
		})
	})
}

func isForgotten(r records.Record) bool {
	return !r.Power.Off && !r.Seen.IsZero() && time.Since(r.Seen) >= forgetAfter
}

// Missing returns the devices that are not plugged in, by id, of those that have a name or a
// switch, or that a task waits for by its class's leave. They have no holders yet.
func (m *Manager) Missing(isHeld func(id string) bool) (missing []api.Device) {
	table := m.records().Table
	ids := slices.AppendSeq(slices.AppendSeq(slices.Collect(maps.Keys(m.Labels)), maps.Keys(table)), maps.Keys(m.sightings))
	ids = slices.DeleteFunc(ids, func(id string) bool { return m.sightings[id].present })
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		d, record := m.absent(id), table[id]
		switchable := d.Switchable && !isForgotten(record) && (record.Power.Off || !d.LastSeen.IsZero())
		if d.Name != "" || switchable || isHeld(id) {
			missing = append(missing, d)
		}
	}
	return missing
}

// absent describes a device that is not plugged in. Of one that has never been, it knows
// what the id tells.
func (m *Manager) absent(id string) api.Device {
	record := m.records().Table[id]
	last := record.Sighting
	if own := m.sightings[id]; own.Seen.After(last.Seen) {
		last = own.Sighting
	}
	d := api.Device{
		ID: id, Name: m.Labels[id].Name, Class: cmp.Or(last.Class, m.classOf(id)), State: api.Missing, Reason: "it is not plugged in",
		Nodes: []string{}, Attributes: m.Labels[id].Over(last.Attributes), Shares: 1, Holders: []api.Holder{}, LastSeen: last.Seen,
	}
	d.Switchable = m.Classes[d.Class].Power != nil
	if port, byPort := strings.CutPrefix(id, d.Class+"-port-"); byPort && d.Attributes["port"] == "" {
		d.Attributes["port"] = port
	}
	if record.Power.Off && d.Switchable {
		d.Reason = offReason(record.Power)
	} else if last.Seen.IsZero() {
		d.Reason = "it has never been seen: is its id right?"
	}
	return d
}

// classOf is the class with the longest name that starts the id, or "".
func (m *Manager) classOf(id string) (class string) {
	for name := range m.Classes {
		if strings.HasPrefix(id, name+"-") && len(name) > len(class) {
			class = name
		}
	}
	return class
}
