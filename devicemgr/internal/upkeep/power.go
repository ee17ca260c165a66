package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/devicemgr/internal/records"
	"github.com/hotbay/hotbay/devicemgr/internal/statedir"
)

const (
	// cyclePause lets a board's capacitors drain.
	cyclePause = 2 * time.Second
	// bootTime is how long a device may stay away after it has been switched on.
	bootTime = 30 * time.Second
)

func offReason(p records.Power) string {
	return "switched off by " + cmp.Or(p.User, "its operator")
}

// IsSwitched reports whether a device may be away because it is off, or has just been.
func (m *Manager) IsSwitched(id string) bool {
	record := m.records().Table[id]
	return m.Classes[record.Class].Power != nil && (record.Power.Off || time.Since(record.Power.Time) < bootTime)
}

// Expires is when time alone changes IsSwitched for some device, or zero.
func (m *Manager) Expires() (first time.Time) {
	now := time.Now()
	for _, record := range m.records().Table {
		first = monitor.Earliest(now, first, record.Power.Time.Add(bootTime))
	}
	return first
}

// LeftOff returns the devices that were switched off by a task which is ending, or holds them no longer.
func (m *Manager) LeftOff(report api.Report, ending string) (ids []string) {
	for id, record := range m.records().Table {
		if task := record.Power.Task; record.Power.Off && task != "" {
			d, _ := report.Find(id)
			held := slices.ContainsFunc(d.Holders, func(h api.Holder) bool { return h.Task == task })
			if d.Switchable && (task == ending || !held && ending == "") {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// MaySwitch says why a request must not be carried out, if it must not.
func (m *Manager) MaySwitch(d api.Device, request api.PowerRequest, present []api.Device) error {
	port, power := d.Attributes["port"], m.records().Table[d.ID].Power
	successor := slices.IndexFunc(present, func(other api.Device) bool { return device.IsOnOrBehind(other.Attributes["port"], port) })
	switch {
	case !d.Switchable:
		return fmt.Errorf("%s cannot be switched: class %s has no power command", d.NameOrID(), d.Class)
	case d.State == api.Missing && successor >= 0 && request.Action != api.PowerOn:
		return fmt.Errorf("%s is missing, and %s is on its port now", d.NameOrID(), present[successor].NameOrID())
	case request.Task == "":
		return nil
	case len(d.Holders) != 1 || d.Holders[0].Task != request.Task:
		return fmt.Errorf("task %s is not the only holder of %s", request.Task, d.NameOrID())
	case power.Off && power.Task == "":
		return fmt.Errorf("%s was %s, so only an admin can switch it", d.NameOrID(), offReason(power))
	default:
		return nil
	}
}

// Switch carries a request out. It needs no lock.
//
// The record says off before the device goes, so that its holder, under whichever executor,
// is not ended for an unplug.
func (c Class) Switch(ctx context.Context, state *statedir.Dir, d api.Device, request api.PowerRequest) error {
	var before records.Power
	record := func(power records.Power) error {
		power.Time = time.Now().UTC()
		return state.UpdateRecords(ctx, func(table records.Table) error {
			table.Edit(d.ID, func(r *records.Record) { before, r.Power, r.Class = r.Power, power, d.Class })
			return nil
		})
	}
	if request.Action != api.PowerOn {
		if err := record(records.Power{Off: true, User: fmt.Sprintf("%.200s", request.User), Task: request.Task}); err != nil {
			return fmt.Errorf("cannot record that it is off: %w", err)
		} else if err := c.Power.Switch(ctx, false, d); err != nil {
			return errors.Join(fmt.Errorf("switch %s off: %w", d.NameOrID(), err), record(before))
		}
	}
	switch request.Action {
	case api.PowerOff:
		return nil
	case api.PowerCycle:
		time.Sleep(cyclePause)
	}
	if err := c.Power.Switch(ctx, true, d); err != nil {
		return fmt.Errorf("switch %s on: %w", d.NameOrID(), err)
	}
	return record(records.Power{})
}
