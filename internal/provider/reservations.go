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

// base is the resource as it was before any dynamic reservation.
func base(r mesos.Resource) mesos.Resource {
	if r.Reservations = slices.DeleteFunc(slices.Clone(r.Reservations), isDynamic); len(r.Reservations) == 0 {
		r.Reservations = nil
	}
	return r
}

// after returns the reservations once an operation has been carried out, which has
// left that of the total alone. Whoever gives up all of a number that can be seen
// gives up the part that is unplugged too.
func (rs reservations) after(consumed, converted, left []mesos.Resource) reservations {
	for _, r := range dynamic(consumed) {
		if r.Scalar != nil {
			r.Scalar = &mesos.Scalar{Value: r.Amount()}
			if missing, _ := mesos.Subtract([]mesos.Resource{r}, left); mesos.Total(missing, r.Name) == r.Amount() {
				r.Scalar.Value = mesos.Total(rs, r.Name)
			}
		}
		rs, _ = mesos.Subtract(rs, []mesos.Resource{r})
	}
	return mesos.Add(rs, dynamic(converted))
}

// applyTo reserves as much of a total as is there.
func (rs reservations) applyTo(total []mesos.Resource) []mesos.Resource {
	var reserved []mesos.Resource
	for _, r := range rs {
		plain := base(r)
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
