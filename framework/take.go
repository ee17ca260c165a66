package framework

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/hotbay/hotbay/mesos"
)

// Need is what a task or an executor takes from an offer.
type Need struct {
	// Amounts are by name, such as "cpus", or "mem" in MiB, and count to three
	// decimals. For ranges and sets, such as "ports", they say how many items.
	Amounts map[string]float64
	// Revocable takes resources that Mesos may take back, where there are enough.
	Revocable bool

	// provided takes a resource provider's too.
	provided bool
}

// Take splits offered resources into what meets the need and the rest. It takes
// what is reserved for the role before what is unreserved, and from both if it
// must. It leaves volumes, separate disks and resource providers alone.
//
// An executor's share comes on top of its tasks', and only when it is not yet
// running. In that case take it first, and the task's from the rest.
//
// For a task, executor is the resources of its ExecutorInfo, running or not:
// Mesos refuses revocable and ordinary resources of one name between the two.
func Take(offered []mesos.Resource, need Need, executor []mesos.Resource) (taken, rest []mesos.Resource, err error) {
	if err := need.check(); err != nil {
		return nil, offered, err
	}
	offered = mesos.Add(offered)
	for _, name := range slices.Sorted(maps.Keys(need.Amounts)) {
		var part []mesos.Resource
		var enough bool
		var most float64
		for _, revocable := range need.kinds(name, executor) {
			pool := need.poolOf(offered, name, revocable)
			if part, enough = draw(pool, need.Amounts[name]); enough {
				break
			}
			most = max(most, mesos.Total(pool, name))
		}
		if !enough && need.Amounts[name] > 0 {
			return nil, offered, fmt.Errorf("%g %s wanted, %g free", need.Amounts[name], name, most)
		}
		taken = append(taken, part...)
	}
	rest, _ = mesos.Subtract(offered, taken)
	return taken, rest, nil
}

func (n Need) check() error {
	const most = 1e12 // thousandths of it are still exact
	for name, amount := range n.Amounts {
		if !(0 <= amount && amount <= most) {
			return fmt.Errorf("%g is not an amount of %s", amount, name)
		}
	}
	return nil
}

// rounding is half of the least amount that Mesos tells apart.
const rounding = 0.0005

// beyond returns the first name of which more is needed than there is, or "".
func (n Need) beyond(amountOf func(name string) float64) (name string, amount float64) {
	for other, needed := range n.Amounts {
		if there := amountOf(other); needed >= there+rounding && (name == "" || other < name) {
			name, amount = other, there
		}
	}
	return name, amount
}

// kinds says whether to try revocable resources, ordinary ones or both, in order.
func (n Need) kinds(name string, executor []mesos.Resource) []bool {
	kinds := []bool{false}
	if n.Revocable {
		kinds = []bool{true, false}
	}
	return slices.DeleteFunc(kinds, func(revocable bool) bool {
		return slices.ContainsFunc(executor, func(r mesos.Resource) bool { return r.Name == name && (r.Revocable != nil) != revocable })
	})
}

// poolOf puts first what is reserved for the narrowest role, since fewest
// others could use that. A parent role's name is shorter than its child's. Then
// comes what a provider has, since executors can have only the agent's own.
func (n Need) poolOf(offered []mesos.Resource, name string, revocable bool) []mesos.Resource {
	pool := slices.DeleteFunc(slices.Clone(offered), func(r mesos.Resource) bool {
		return r.Name != name || (r.Revocable != nil) != revocable || r.Disk != nil || r.Shared != nil || isProvided(r) && !n.provided
	})
	narrowness := func(r mesos.Resource) int {
		if role := r.ReservedFor(); role != mesos.Unreserved {
			return len(role)
		}
		return 0
	}
	slices.SortStableFunc(pool, func(a, b mesos.Resource) int {
		return cmp.Or(cmp.Compare(narrowness(b), narrowness(a)), cmp.Compare(b.ProviderID.Value, a.ProviderID.Value))
	})
	return pool
}

func draw(pool []mesos.Resource, amount float64) (drawn []mesos.Resource, enough bool) {
	missing := math.Round(amount * 1000)
	for _, r := range pool {
		if missing > 0 {
			part := first(r, min(missing/1000, r.Amount()))
			drawn = append(drawn, part)
			missing -= math.Round(part.Amount() * 1000)
		}
	}
	return drawn, missing <= 0
}

// first is that much of a resource, rounded up to whole items.
func first(r mesos.Resource, amount float64) mesos.Resource {
	switch count := uint64(math.Ceil(amount)); {
	case r.Scalar != nil:
		r.Scalar = &mesos.Scalar{Value: amount}
	case r.Set != nil:
		r.Set = &mesos.Set{Item: slices.Clone(r.Set.Item[:count])}
	case r.Ranges != nil:
		var spans []mesos.Range
		for _, span := range r.Ranges.Range {
			if count > 0 {
				span.End = span.Begin + min(span.End-span.Begin, count-1)
				spans = append(spans, span)
				count -= span.End - span.Begin + 1
			}
		}
		r.Ranges = &mesos.Ranges{Range: spans}
	}
	return r
}
