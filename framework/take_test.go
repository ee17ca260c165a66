package framework_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/mesos"
)

// atoms is a model of resources that shares no code with package mesos. Its keys
// are a resource's JSON without the value, and any item. It counts thousandths.
type atoms map[atom]int

type atom struct {
	kind, item          string
	name                string
	reserved, revocable bool
	outOfBounds         bool
}

func atomsOf(resources []mesos.Resource) atoms {
	found := atoms{}
	for _, r := range resources {
		bare := r
		bare.Scalar, bare.Ranges, bare.Set = nil, nil, nil
		kind, _ := json.Marshal(bare)
		a := atom{
			kind: string(kind), name: r.Name, reserved: r.Reservations != nil || r.Role == "lab", revocable: r.Revocable != nil,
			outOfBounds: r.Disk != nil || r.ProviderID.Value != "",
		}
		switch {
		case r.Scalar != nil:
			found[a] += int(math.Round(r.Scalar.Value * 1000))
		case r.Set != nil:
			for _, a.item = range r.Set.Item {
				found[a] += 1000
			}
		default:
			for _, span := range r.Ranges.Range {
				for port := span.Begin; port <= span.End; port++ {
					a.item = fmt.Sprint(port)
					found[a] += 1000
				}
			}
		}
	}
	maps.DeleteFunc(found, func(_ atom, n int) bool { return n == 0 })
	return found
}

func (all atoms) sum(keep func(atom) bool) (total int) {
	for a, n := range all {
		if keep(a) {
			total += n
		}
	}
	return total
}

var names = []string{"cpus", "mem", "ports", "cards"}

func drawOffer(t *rapid.T) (offer []mesos.Resource) {
	old, next := rapid.Bool().Draw(t, "old format"), uint64(0)
	for range rapid.IntRange(0, 16).Draw(t, "resources") {
		r := mesos.Resource{Name: rapid.SampledFrom(names).Draw(t, "name"), AllocationInfo: mesos.AllocationInfo{Role: "lab"}}
		switch size := rapid.Uint64Range(1, 4).Draw(t, "items"); r.Name {
		case "ports":
			r.Type, r.Ranges = mesos.TypeRanges, &mesos.Ranges{Range: []mesos.Range{{Begin: next, End: next + size - 1}, {Begin: next + 5, End: next + 5}}}
		case "cards":
			r.Type, r.Set = mesos.TypeSet, &mesos.Set{Item: []string{fmt.Sprint("a", next), fmt.Sprint("b", next)}}
		default:
			r.Type, r.Scalar = mesos.TypeScalar, &mesos.Scalar{Value: float64(rapid.IntRange(1, 4000).Draw(t, "thousandths")) / 1000}
		}
		next += 6
		switch reservation := rapid.IntRange(0, 2).Draw(t, "reservation"); {
		case old && reservation == 0:
			r.Role = "*"
		case old && reservation == 1:
			r.Role = "lab"
		case old:
			r.Role, r.Reservation = "lab", &mesos.Reservation{Principal: new("ops")}
		case reservation > 0:
			r.Reservations = []mesos.Reservation{{Role: "lab", Type: []mesos.ReservationType{mesos.ReservationStatic, mesos.ReservationDynamic}[reservation-1]}}
		}
		switch rapid.IntRange(0, 9).Draw(t, "oddity") {
		case 0, 1, 2:
			r.Revocable = &struct{}{}
		case 3:
			r.Disk = json.RawMessage(`{"persistence":{"id":"v"}}`)
		case 4:
			r.ProviderID.Value = "provider"
		}
		offer = append(offer, r)
	}
	return offer
}

func drawNeed(t *rapid.T, who string) framework.Need {
	need := framework.Need{Amounts: map[string]float64{}, Revocable: rapid.Bool().Draw(t, who+" revocable")}
	for _, name := range rapid.SliceOfN(rapid.SampledFrom(names), 0, 3).Draw(t, who+" names") {
		if need.Amounts[name] = float64(rapid.IntRange(0, 3000).Draw(t, "thousandths")) / 1000; name == "ports" || name == "cards" {
			need.Amounts[name] = math.Ceil(need.Amounts[name])
		}
	}
	return need
}

// checkTake returns what was taken and what is left, if there was enough.
func checkTake(t *rapid.T, offer []mesos.Resource, need framework.Need, executor []mesos.Resource) (taken, rest []mesos.Resource, ok bool) {
	offered, beside := atomsOf(offer), atomsOf(executor)
	taken, rest, err := framework.Take(offer, need, executor)
	if !maps.Equal(atomsOf(offer), offered) {
		t.Fatal("the offer was changed")
	}
	if together := atomsOf(append(append([]mesos.Resource{}, taken...), rest...)); !maps.Equal(together, offered) {
		t.Fatalf("what was taken and what is left are not the offer: %v", together)
	}
	got, left, possible := atomsOf(taken), atomsOf(rest), true
	for _, name := range names {
		of := func(revocable bool) func(atom) bool {
			return func(a atom) bool { return a.name == name && a.revocable == revocable && !a.outOfBounds }
		}
		want := int(math.Round(need.Amounts[name] * 1000))
		can := func(revocable bool) bool {
			return offered.sum(of(revocable)) >= want && beside.sum(of(!revocable)) == 0
		}
		revocable := need.Revocable && can(true)
		if possible = possible && (want == 0 || revocable || can(false)); err != nil {
			continue
		}
		if all := got.sum(func(a atom) bool { return a.name == name }); all != want || got.sum(of(revocable)) != want {
			t.Fatalf("took %v, want %d thousandths of %s with revocable=%t", got, want, name, revocable)
		}
		if got.sum(func(a atom) bool { return a.name == name && !a.reserved }) > 0 && left.sum(func(a atom) bool { return of(revocable)(a) && a.reserved }) > 0 {
			t.Fatalf("took unreserved %s, and left reserved ones: %v", name, left)
		}
	}
	if possible != (err == nil) {
		t.Fatalf("got %v, and possible is %t", err, possible)
	}
	return taken, rest, possible
}

func TestNothingIsTakenThatWasNotOffered(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		executor, rest, ok := checkTake(t, drawOffer(t), drawNeed(t, "executor"), nil)
		for i := 0; ok && i < 3; i++ {
			_, rest, _ = checkTake(t, rest, drawNeed(t, "task"), executor)
		}
	})
}

func TestAnOfferDividesExactly(t *testing.T) {
	rest := []mesos.Resource{mesos.ScalarResource("cpus", 1)}
	for i := range 11 {
		var err error
		if _, rest, err = framework.Take(rest, framework.Need{Amounts: map[string]float64{"cpus": 0.1}}, nil); (err != nil) != (i == 10) {
			t.Errorf("tenth number %d: %v", i+1, err)
		}
	}
}

func TestTakeRefusesWhatIsNoAmount(t *testing.T) {
	for _, amount := range []float64{-1, math.NaN(), math.Inf(1)} {
		_, _, err := framework.Take([]mesos.Resource{mesos.ScalarResource("cpus", 1)}, framework.Need{Amounts: map[string]float64{"cpus": amount}}, nil)
		if err == nil || !strings.Contains(err.Error(), "not an amount of cpus") {
			t.Errorf("%g: got %v", amount, err)
		}
	}
}
