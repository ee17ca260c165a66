package devicemgr

import (
	"errors"
	"slices"

	"github.com/hotbay/hotbay/api"
)

// choose returns the ids for each request of the wants. A best-effort task borrows only if
// it must. The error wraps [api.ErrReserved] too if nothing but reservations are in the way.
func (s *snapshot) choose(wants []Want) (picks [][]string, err error) {
	if isForCheck(wants) {
		return s.match(openForCheck(s.devices), wants)
	} else if err := s.admit(wants); err != nil {
		return nil, err
	}
	devices := freeOffered(s.devices, wants)
	if len(s.reservations.Reservations) == 0 {
		return s.match(devices, wants)
	}
	for _, borrow := range []bool{false, true} {
		if picks, err = s.match(s.openTo(wants, borrow, devices), wants); err == nil {
			return picks, nil
		}
	}
	devices = freed(devices, func(d *api.Device) bool { return d.State == api.Reserved })
	if _, unreserved := s.match(devices, wants); unreserved == nil {
		err = reservedError{err}
	}
	return nil, err
}

func isForCheck(wants []Want) bool { return len(wants) == 1 && wants[0].ForCheck }

// openForCheck frees what is kept for others, who could not use it before its check.
func openForCheck(devices []api.Device) []api.Device {
	return freed(devices, func(d *api.Device) bool { return d.State == api.Reserved || d.State == api.Mesos })
}

// freed returns a copy in which those devices are free.
func freed(devices []api.Device, which func(*api.Device) bool) []api.Device {
	devices = slices.Clone(devices)
	for i := range devices {
		if which(&devices[i]) {
			devices[i].State = api.Free
		}
	}
	return devices
}

type reservedError struct{ error }

func (e reservedError) Is(target error) bool {
	return target == api.ErrReserved || errors.Is(e.error, target)
}

// admit decides whether the tasks may be on the node, devices aside.
func (s *snapshot) admit(wants []Want) error {
	var cpus, mem float64
	for _, want := range wants {
		if err := api.Admit(s.reservations.Reservations, want.Claimant); err != nil {
			return err
		}
		cpus += want.CPUs
		mem += want.Mem
	}
	if slices.ContainsFunc(wants, func(w Want) bool { return w.Unfenced }) {
		return s.reservations.Lender.Admit(s.reservations, cpus, mem)
	}
	return nil
}

// openTo returns the devices as the reservations leave them for the wants. All that ask
// for a device's class must be let in, since any of them may get it.
func (s *snapshot) openTo(wants []Want, borrow bool, devices []api.Device) []api.Device {
	open := slices.Clone(devices)
	for i, d := range devices {
		for _, want := range wants {
			if !slices.ContainsFunc(want.Requests, func(r api.Request) bool { return r.Class == d.Class }) {
				continue
			}
			want.Claimant.BestEffort = want.Claimant.BestEffort && borrow
			open[i] = api.DevicesFor(devices[i:i+1], s.reservations.Reservations, want.Claimant)[0]
			if open[i].State != api.Free {
				break
			}
		}
	}
	return open
}

// match is [api.Match], except that it never picks two ids for one card.
func (s *snapshot) match(devices []api.Device, wants []Want) ([][]string, error) {
	tasks := requestsOf(wants)
	for {
		picks, err := api.Match(devices, tasks...)
		if err != nil {
			return nil, err
		}
		// Of two aliases, one that was asked for by name has to stay.
		var named, counted []string
		for i, request := range slices.Concat(tasks...) {
			if len(request.IDs) > 0 {
				named = append(named, picks[i]...)
			} else {
				counted = append(counted, picks[i]...)
			}
		}
		first, alias := s.findAlias(append(named, counted...))
		if alias == "" {
			return picks, nil
		}
		devices = slices.Clone(devices)
		d := &devices[slices.IndexFunc(devices, func(d api.Device) bool { return d.ID == alias })]
		d.State, d.Reason = "an alias", "the same card as "+first
	}
}

func (s *snapshot) findAlias(ids []string) (first, alias string) {
	owners := map[string]string{}
	for _, id := range ids {
		for _, key := range s.card(id).Keys() {
			if owner, taken := owners[key]; taken && owner != id {
				return owner, id
			}
			owners[key] = id
		}
	}
	return "", ""
}
