package devicemgr

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/internal/leaf/audit"
)

// conditions are all that a device's state depends on, apart from its own card and the
// holds on its id and its keys.
type conditions struct {
	// version stands for the config, the state folder, Slurm and the offers.
	version uint64
	// forWants is true if the gates are not those of a report.
	forWants           bool
	ledgerFault, stall string
	collisions, faults map[string]string
	// cordoned has the reasons by id, and cordonedKeys the keys of those cards.
	cordoned     map[string]string
	cordonedKeys []string
	outside      device.OutsideUses
	reservations []api.Reservation
}

// derive is the one way from cards to the devices of a report.
func (s *snapshot) derive(cards []*device.Card) []api.Device {
	devices := make([]api.Device, len(cards))
	for i, c := range cards {
		devices[i] = s.describe(c)
	}
	return api.DevicesFor(devices, s.reservations.Reservations, api.Claimant{})
}

// deriveSince derives only the devices that a change has touched, and takes the rest from
// an earlier snapshot, which may be the zero one.
func (s *snapshot) deriveSince(earlier *snapshot) []api.Device {
	cards := s.reported()
	if earlier.hardware == nil || !reflect.DeepEqual(s.conditions, earlier.conditions) {
		return s.derive(cards)
	}
	touched, keys := s.claims.ChangesSince(earlier.claims)
	if len(touched) > 0 {
		touched = append(touched, s.hardware.concernedBy(keys)...)
		slices.Sort(touched)
	}
	before := earlier.reported()
	if isSameList(cards, before) {
		return s.patch(earlier.devices, cards, touched)
	}

	devices := make([]api.Device, len(cards))
	var stale []*device.Card
	var places []int
	j := 0
	for i, c := range cards {
		for j < len(before) && before[j] != c && before[j].ID < c.ID {
			j++
		}
		for len(touched) > 0 && touched[0] < c.ID {
			touched = touched[1:]
		}
		if j < len(before) && c.LooksLike(before[j]) && (len(touched) == 0 || touched[0] != c.ID) {
			devices[i] = earlier.devices[j]
			j++
		} else {
			stale, places = append(stale, c), append(places, i)
		}
	}
	for i, d := range s.derive(stale) {
		devices[places[i]] = d
	}
	return devices
}

// patch is deriveSince for cards that are the same. It returns the same list if no device differs.
func (s *snapshot) patch(earlier []api.Device, cards []*device.Card, touched []string) []api.Device {
	devices := earlier
	for _, id := range slices.Compact(touched) {
		i, isListed := device.Search(cards, id)
		if !isListed {
			continue
		}
		if d := s.derive(cards[i : i+1])[0]; !reflect.DeepEqual(d, devices[i]) {
			if !s.isPatched {
				devices = slices.Clone(earlier)
			}
			devices[i] = d
			s.isPatched = true
		}
	}
	return devices
}

// isSameList is true for one list, and not for two that are equal.
func isSameList[T any](a, b []T) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

// reported has the card of each device.
func (s *snapshot) reported() []*device.Card {
	if len(s.hardware.collisions) == 0 {
		return s.listed
	}
	return slices.CompactFunc(slices.Clone(s.listed), func(a, b *device.Card) bool { return a.ID == b.ID })
}

// audit makes a snapshot again with nothing taken over, and compares the two.
func (b *builder) audit(s *snapshot, wants []Want) {
	if !audit.Enabled {
		return
	}
	inventory := b.chain.Compose()
	whole := b.newSnapshot(b.hardwareOf(inventory), b.claims.NewIndex(inventory), wants)
	whole.devices = whole.derive(whole.reported())
	expires := monitor.Earliest(time.Time{}, s.hardware.inventory.Expires, s.reservations.Expires)
	if !expires.IsZero() && !time.Now().Before(expires) || s.conditions.stall != whole.conditions.stall {
		return // the two are of different moments
	}
	if diff, differs := s.report().Diff(whole.report()); differs {
		panic(fmt.Sprintf("devicemgr: a full derivation differs by %+v", diff))
	}
}
