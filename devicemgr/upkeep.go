package devicemgr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/claims"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/devicemgr/internal/records"
	"github.com/hotbay/hotbay/devicemgr/internal/upkeep"
	"github.com/hotbay/hotbay/internal/leaf/flock"
)

// ErrUnknownDevice means that no device, plugged in or missing, has that id or name.
var ErrUnknownDevice = errors.New("this host knows no device")

// Check is a program that tests one device. The registry says when it is due, and the
// registry's user runs it.
type Check struct {
	Command []string
	// Interval is the time between checks of a healthy device. The default is an hour.
	Interval time.Duration
	// Timeout bounds one run. The default is 5 minutes.
	Timeout time.Duration
}

// Switch turns the power of a class's devices on and off.
type Switch interface {
	// Switch is also called for a device that is [api.Missing].
	Switch(ctx context.Context, on bool, d api.Device) error
}

// Upkeep looks after a registry's devices between tasks.
//
// A device whose class has a [Check] is withheld from a task's failure until its check has
// passed. Someone must run the checks: claim each of [Upkeep.DueChecks] with
// [Want.ForCheck], and call [Upkeep.NoteCheck] before the release.
type Upkeep struct{ registry *Registry }

// Upkeep returns that of the registry's devices.
func (r *Registry) Upkeep() Upkeep { return Upkeep{r} }

func upkeepOf(chain Chain) upkeep.Settings {
	settings := upkeep.Settings{Classes: map[string]upkeep.Class{}, Labels: map[string]device.Label{}}
	for name, c := range chain.Classes {
		class := upkeep.Class{ReplugWait: c.ReplugWait, MaxFailures: c.MaxFailures, Spread: c.Spread || c.MaxFailures > 0, Power: c.Power}
		if c.Check != nil {
			class.CheckCommand = c.Check.Command
			class.CheckInterval = cmp.Or(c.Check.Interval, time.Hour)
			class.CheckTimeout = cmp.Or(c.Check.Timeout, 5*time.Minute)
		}
		settings.Classes[name] = class
	}
	for id, label := range chain.Labels {
		settings.Labels[id] = device.Label(label)
	}
	return settings
}

// NoteResult records how a task has ended. Call it before the release of its claim, and only
// for a success or for a failure that a device could have caused. work is any short text
// that is the same for tasks that do the same. Only a stalled disk cuts it short.
func (u Upkeep) NoteResult(ctx context.Context, claim *Claim, work string, failed bool) error {
	r, held := u.registry, claim.inner.Held()
	var results []upkeep.Result
	r.monitor.Lock()
	settings := r.upkeep.Settings
	for i := range held {
		if result := (upkeep.Result{ID: held[i].Card.ID, Class: held[i].Card.Class, Work: work, Failed: failed}); settings.Matters(result) {
			results = append(results, result)
		}
	}
	r.monitor.Unlock()
	if results == nil {
		return nil
	}
	return r.state.UpdateRecords(context.WithoutCancel(ctx), func(table records.Table) (err error) {
		for _, result := range results {
			if reason := settings.Note(table, result); reason != "" {
				err = errors.Join(err, Cordon(r.state.Path, result.ID, reason))
			}
		}
		return err
	})
}

// DueCheck is a check to run now.
type DueCheck struct {
	Device api.Device
	// Check has its defaults filled in.
	Check
	// AfterFailure is true for the first check after a task has failed.
	AfterFailure bool
}

// DueChecks returns those whose devices can be claimed, the urgent ones first. next, unless it
// is zero, is when time alone makes another due. A healthy device is checked only while it is free.
func (u Upkeep) DueChecks() (due []DueCheck, next time.Time) {
	r := u.registry
	r.monitor.Lock()
	defer r.monitor.Unlock()
	if !r.upkeep.HasChecks() {
		return nil, next
	}
	now := time.Now()
	for _, d := range r.report.Devices {
		class := r.upkeep.Classes[d.Class]
		if class.CheckCommand == nil {
			continue
		}
		check := DueCheck{d, Check{class.CheckCommand, class.CheckInterval, class.CheckTimeout}, r.state.View().Records.Table[d.ID].Check.Due}
		switch at, routine := r.upkeep.NextCheck(d.ID, d.Class); {
		case at.After(now):
			next = monitor.Earliest(now, next, at)
		case !routine:
			due = slices.Insert(due, 0, check)
		case d.State == api.Free:
			due = append(due, check)
		}
	}
	if due == nil {
		return nil, next
	}
	open := api.Report{Devices: openForCheck(r.builder.snapshot([]Want{{ForCheck: true}}).report().Devices)}
	return slices.DeleteFunc(due, func(c DueCheck) bool {
		d, _ := open.Find(c.Device.ID)
		return d.State != api.Free
	}), next
}

// NoteCheck records the result of a device's check. failure is "" if it has passed.
func (u Upkeep) NoteCheck(ctx context.Context, id, failure string) error {
	return u.registry.state.UpdateRecords(context.WithoutCancel(ctx), func(table records.Table) error {
		upkeep.NoteCheck(table, id, fmt.Sprintf("%.500s", failure))
		return nil
	})
}

// Power switches a device, which need not be plugged in. Its holder runs on while it is off.
// Once that has begun, the end of ctx does not stop it halfway.
//
// An observer can switch too, if it may write the two folders.
func (u Upkeep) Power(ctx context.Context, request api.PowerRequest) error {
	d, class, err := u.findSwitchable(request)
	if err != nil {
		return err
	}
	lock, err := u.registry.ledger.LockPower(ctx, d.ID)
	if err != nil {
		return fmt.Errorf("cannot switch %s, which needs root: %w", d.NameOrID(), err)
	}
	defer flock.Release(lock)                               //nolint:errcheck // closing unlocks too
	if _, _, err := u.findSwitchable(request); err != nil { // its holder may have ended meanwhile
		return err
	}
	return class.Switch(context.WithoutCancel(ctx), u.registry.state, d, request)
}

func (u Upkeep) findSwitchable(request api.PowerRequest) (api.Device, upkeep.Class, error) {
	r := u.registry
	r.monitor.Lock()
	defer r.monitor.Unlock()
	d, known := r.report.Find(request.Device)
	if err := request.Check(); err != nil {
		return d, upkeep.Class{}, err
	} else if !known {
		return d, upkeep.Class{}, fmt.Errorf("%w %s", ErrUnknownDevice, request.Device)
	}
	return d, r.upkeep.Classes[d.Class], r.upkeep.MaySwitch(d, request, r.report.Devices)
}

// CanSwitch reports whether any of the claim's devices has a power switch.
func (u Upkeep) CanSwitch(claim *Claim) bool {
	r, held := u.registry, claim.inner.Held()
	r.monitor.Lock()
	defer r.monitor.Unlock()
	return slices.ContainsFunc(held, func(h claims.Held) bool { return r.upkeep.Classes[h.Card.Class].Power != nil })
}

// RestorePower switches on what a task has left off that no longer holds it, as after a crash.
// ending, if set, is a task that is about to be released.
func (u Upkeep) RestorePower(ctx context.Context, ending string) (err error) {
	r := u.registry
	r.monitor.Lock()
	ids := r.upkeep.LeftOff(r.report, ending)
	r.monitor.Unlock()
	for _, id := range ids {
		err = errors.Join(err, u.Power(ctx, api.PowerRequest{Device: id, Action: api.PowerOn}))
	}
	return err
}
