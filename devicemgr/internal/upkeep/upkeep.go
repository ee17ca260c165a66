// Package upkeep looks after devices between tasks. It knows which are missing
// (presence.go), which must be checked or have failed too often (health.go), and which are
// switched off (power.go). What must outlive a process is in package records.
package upkeep

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/gate"
	"github.com/hotbay/hotbay/devicemgr/internal/records"
	"github.com/hotbay/hotbay/devicemgr/internal/statedir"
)

// Class is the part of a devicemgr.Class that concerns upkeep.
type Class struct {
	ReplugWait time.Duration
	// CheckCommand is nil for a class that has no check.
	CheckCommand                []string
	CheckInterval, CheckTimeout time.Duration

	MaxFailures int
	Spread      bool
	// Power is nil for a class that has no switch.
	Power interface {
		Switch(ctx context.Context, on bool, d api.Device) error
	}
}

func (c Class) isChecked() bool { return c.CheckCommand != nil }

// HasChecks reports whether any class has a check.
func (s Settings) HasChecks() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.Classes)), Class.isChecked)
}

// hasRecords reports whether the class's devices depend on their records.
func (c Class) hasRecords() bool { return c.isChecked() || c.MaxFailures > 0 || c.Power != nil }

// Settings are never modified.
type Settings struct {
	Classes map[string]Class
	// Labels are by device id.
	Labels map[string]device.Label
}

// Manager is one registry's upkeep. Its callers hold the lock.
type Manager struct {
	Settings
	state   *statedir.Dir
	started time.Time
	// sightings are of the devices that this process has seen, of those that have records.
	sightings map[string]sighting
	// lastUsed is for the classes that spread their tasks.
	lastUsed map[string]time.Time
}

// New returns a manager with no settings.
func New(state *statedir.Dir) *Manager {
	return &Manager{state: state, started: time.Now(), sightings: map[string]sighting{}, lastUsed: map[string]time.Time{}}
}

func (m *Manager) records() records.View { return m.state.View().Records }

// Describe completes a device that has its holders.
func (m *Manager) Describe(d *api.Device) {
	class := m.Classes[d.Class]
	d.Switchable = class.Power != nil
	if class.Spread && d.Since.After(m.lastUsed[d.ID]) {
		d.LastUsed = d.Since
	} else if class.Spread {
		d.LastUsed = m.lastUsed[d.ID]
	}
}

// NoteUse remembers when the devices of a report were last claimed.
func (m *Manager) NoteUse(devices []api.Device) {
	if len(m.lastUsed) > 2*api.MaxDevices {
		clear(m.lastUsed)
	}
	spreads := slices.ContainsFunc(slices.Collect(maps.Values(m.Classes)), func(c Class) bool { return c.Spread })
	for i := 0; spreads && i < len(devices); i++ {
		if d := &devices[i]; !d.LastUsed.IsZero() {
			m.lastUsed[d.ID] = d.LastUsed
		}
	}
}

// Gates returns the one for faults, which say more than that a device is held, and the one
// for all else. A claim for a device's check is not withheld by that check.
func (m *Manager) Gates(forCheck bool) (faults, rest gate.Gate) {
	view := m.records()
	faults = func(d *api.Device, _ *device.Card) (api.State, string) {
		if failure := view.Table[d.ID].Check.Failure; failure != "" && m.Classes[d.Class].isChecked() && !forCheck {
			return api.Unhealthy, "its check failed: " + failure
		}
		return api.Free, ""
	}
	rest = func(d *api.Device, _ *device.Card) (api.State, string) {
		switch class, record := m.Classes[d.Class], view.Table[d.ID]; {
		case view.Err != nil && class.hasRecords():
			return api.Unknown, "its record cannot be read"
		case record.Power.Off && class.Power != nil:
			return api.Unhealthy, offReason(record.Power)
		case record.Check.Due && class.isChecked() && !forCheck:
			return api.Claimed, "a task on it has failed, so its check comes first"
		default:
			return api.Free, ""
		}
	}
	if len(view.Table) == 0 && view.Err == nil {
		return nil, nil
	}
	return faults, rest
}
