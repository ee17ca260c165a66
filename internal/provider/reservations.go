package provider

import (
	"slices"

	"github.com/hotbay/hotbay/mesos"
)

// reservations are the resources that have been reserved dynamically, whether
// they are there now or not. Mesos forgets them with each new total.
type reservations []mesos.Resource

func isDynamic(r mesos.Reservation) bool { return r.Type == mesos.ReservationDynamic }

func dynamic(resources []mesos.Resource) []mesos.Resource {
	return slices.DeleteFunc(slices.Clone(resources), func(r mesos.Resource) bool { return !slices.ContainsFunc(r.Reservations, isDynamic) })
}

// after returns the reservations once an operation has been carried out.
func (rs reservations) after(consumed, converted []mesos.Resource) reservations {
	left, _ := mesos.Subtract(rs, dynamic(consumed))
	return mesos.Add(left, dynamic(converted))
}

// layOver reserves as much of a total as is there.
func (rs reservations) layOver(total []mesos.Resource) []mesos.Resource {
	var reserved []mesos.Resource
	for _, r := range rs {
		plain := r
		if plain.Reservations = nil; len(r.Reservations) > 0 && !isDynamic(r.Reservations[0]) {
			plain.Reservations = r.Reservations[:1]
		}
		absent, _ := mesos.Subtract([]mesos.Resource{plain}, total)
		present, _ := mesos.Subtract([]mesos.Resource{plain}, absent)
		total, _ = mesos.Subtract(total, present)
		for _, part := range present {
			part.Reservations = r.Reservations
			reserved = append(reserved, part)
		}
	}
	return mesos.Add(total, reserved)
}
