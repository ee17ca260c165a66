package devicemgr

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/gate"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/devicemgr/internal/namestore"
	"github.com/hotbay/hotbay/devicemgr/internal/reservations"
	"github.com/hotbay/hotbay/devicemgr/internal/reservationstore"
	"github.com/hotbay/hotbay/devicemgr/internal/statedir"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

// gateSettings are what the registry's user has said about the optional gates.
type gateSettings struct {
	filters        gate.Filters
	slurm          gate.Slurm
	respectsOffers bool
}

func (g gateSettings) lender() reservations.Lender { return g.slurm }

// addGates gives a snapshot its gates, and adds what they have to report.
func (b *builder) addGates(s *snapshot, wants []Want) {
	stored := b.state.View().Cordons
	cordons := gate.NewCordons(stored.Reasons, s.hardware.reservable.FormerIDs, s.listed)
	var stalled, unreadableCordons, offers gate.Gate
	if stored.Err != nil {
		unreadableCordons = gate.All("the cordons cannot be read")
		s.addProblems("cordons", stored.Err)
	}
	s.conditions = conditions{
		version: b.monitor.Version(monitor.Anything), forWants: isForCheck(wants), ledgerFault: b.ledger.Fault(),
		collisions: s.hardware.collisions, faults: s.hardware.faults, outside: s.reservations.Outside,
	}
	s.conditions.cordoned, s.conditions.cordonedKeys = cordons.Contents()
	if err := b.state.Stall(); err != nil {
		s.conditions.stall = err.Error()
		stalled = gate.All(err.Error())
		s.reservations.ReserveAll()
		s.addProblems("state_dir", fmt.Errorf("%w; no task starts until it does", err))
	}
	s.conditions.reservations = s.reservations.Reservations
	if b.gates.respectsOffers {
		offers = gate.Offers(b.ledger.View())
		s.addProblems("ledger", b.ledger.View().KeptErr)
	}
	slurm := b.gates.slurm
	s.header.Slurm = slurm.Load
	for _, want := range wants {
		if want.Granted != nil {
			slurm.Allocated, s.conditions.forWants = want.Granted, true
		}
	}
	failedCheck, upkeep := b.upkeep.Gates(isForCheck(wants))
	s.addProblems("state_dir", b.state.View().Records.Err)
	s.gate = gate.First(
		cordons.ByID(s.claims.Faulty),
		failedCheck,
		s.claims.Held,
		cordons.ByCard,
		upkeep,
		s.health,
		b.gates.filters.Check,
		stalled,
		unreadableCordons,
		gate.All(b.ledger.Fault()),
		slurm.Check,
		gate.Outside(s.reservations.Outside),
		offers,
	)
}

// freeOffered frees the devices that Mesos keeps, of the classes that it has offered to the wants.
func freeOffered(devices []api.Device, wants []Want) []api.Device {
	var offered []string
	for _, want := range wants {
		offered = append(offered, want.Offered...)
	}
	if offered == nil {
		return devices
	}
	return freed(devices, func(d *api.Device) bool { return d.State == api.Mesos && slices.Contains(offered, d.Class) })
}

// Withhold keeps the devices that match from being claimed, for a reason that
// only the caller knows. It replaces an earlier call with that reason. match may be nil.
func (r *Registry) Withhold(reason string, match func(api.Device) bool) {
	r.monitor.Update(func() {
		delete(r.builder.gates.filters, reason)
		if match != nil {
			r.builder.gates.filters[reason] = match
		}
	})
}

// SetSlurm puts Slurm's load into the reports, and withholds the devices that
// allocated does not call free. jobs is the same without the placeholders, and
// evicts Slurm's borrowers. Both are called under the registry's lock.
//
// Deprecated: It exists only so that a Registry is a slurm.Registry. Give the registry
// to package slurm, or withhold devices with [Registry.Withhold].
func (r *Registry) SetSlurm(load api.SlurmLoad, allocated, jobs api.StateFunc) {
	r.monitor.Update(func() { r.builder.gates.slurm = gate.Slurm{Load: &load, Allocated: allocated, Needed: jobs} })
}

// Kept is what Mesos has allocated or reserved: for each id, and each whole
// class, the reason. Such a device has the state [api.Mesos] when it would be free.
type Kept struct {
	Devices, Classes map[string]string
}

// Keep replaces what is kept on the host, for every registry that respects offers.
// It outlasts this registry, because Mesos' allocations do.
func (r *Registry) Keep(ctx context.Context, kept Kept) error {
	return r.ledger.Transact(ctx, func() error {
		return r.ledger.Modify(func(l *ledger.Ledger) error { return l.WriteKept(ledger.Kept(kept)) })
	})
}

// RespectOffers says whether [Registry.Keep] counts. At first it does not.
func (r *Registry) RespectOffers(on bool) {
	r.monitor.Update(func() { r.builder.gates.respectsOffers = on })
}

// Cordon takes a device out of service for every registry with that state
// folder, and across reboots. A task that holds it runs on. With no reason, an
// earlier one stays.
func Cordon(stateDir, id, reason string) error { return statedir.WriteCordon(stateDir, id, reason) }

// Cordon is [Cordon] for the registry's state folder. It also records which card is
// meant if that has a twin, which otherwise takes an executor that is running.
func (r *Registry) Cordon(id, reason string) error {
	if r.state.Path == "" {
		return errors.New("devicemgr: cordons need a state folder")
	}
	if err := Cordon(r.state.Path, id, reason); err != nil {
		return err
	}
	return r.namer.StoreTwins(id)
}

// Uncordon puts a device back into service.
func Uncordon(stateDir, id string) error {
	if err := statedir.RemoveCordon(stateDir, id); err != nil {
		return err
	}
	err := plainfile.SyncDir(statedir.CordonDir(stateDir))
	if isReserved := reservations.Referenced(reservationstore.In(stateDir).Read(), nil); isReserved(id) {
		return err
	}
	// If the config names it too, a registry records the twin again.
	return errors.Join(err, namestore.Folder(stateDir).RemoveTwin(id))
}

// referencedIDs returns a function that reports whether a cordon or a reservation has
// an id, or may. Such an id must stay with its card. The caller holds the lock.
func (p *parts) referencedIDs() func(id string) bool {
	cordons, isReserved := p.state.View().Cordons, p.reservations.Referenced()
	return func(id string) bool {
		_, cordoned := cordons.Reasons[id]
		return cordoned || cordons.Err != nil || isReserved(id)
	}
}

func (p *parts) anyReferencedIDs() bool {
	return len(p.state.View().Cordons.Reasons) > 0 || p.reservations.Any()
}
