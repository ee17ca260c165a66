package mesos

import (
	"cmp"
	"math"
	"reflect"
	"slices"
)

// Amount is a scalar's value, or the number of items in a set or in ranges.
func (r Resource) Amount() float64 {
	var amount float64
	switch {
	case r.Scalar != nil:
		return thousandths(r.Scalar.Value) / 1000
	case r.Set != nil:
		return float64(len(r.Set.Item))
	case r.Ranges != nil:
		for _, span := range r.Ranges.Range {
			amount += float64(span.End-span.Begin) + 1
		}
	}
	return amount
}

// Total adds up the amounts of one name, of which a task has several when they
// come from different reservations. Like Mesos, it keeps three decimals.
func Total(resources []Resource, name string) float64 {
	var sum float64
	for _, r := range resources {
		if r.Name == name {
			sum += thousandths(r.Amount())
		}
	}
	return sum / 1000
}

func thousandths(value float64) float64 { return math.Round(value * 1000) }

// Add returns the sum, with one entry for all that differs only in value, and
// none for what is empty. Like [Subtract], it changes nothing that it is given.
func Add(lists ...[]Resource) []Resource {
	var sum []Resource
	for _, r := range slices.Concat(lists...) {
		switch i := slices.IndexFunc(sum, r.sameKind); {
		case r.Amount() == 0:
		case i < 0:
			sum = append(sum, r.plus(Resource{}))
		default:
			sum[i] = sum[i].plus(r)
		}
	}
	return sum
}

// Subtract returns what is left, and whether from had all that was taken.
func Subtract(from, taken []Resource) (left []Resource, ok bool) {
	left = Add(from)
	ok = true
	for _, r := range Add(taken) {
		i := slices.IndexFunc(left, r.sameKind)
		if i < 0 {
			ok = false
			continue
		}
		before := left[i].Amount()
		left[i] = left[i].minus(r)
		ok = ok && thousandths(before-left[i].Amount()) == thousandths(r.Amount())
	}
	return Add(left), ok
}

// sameKind reports whether two resources differ only in value.
func (r Resource) sameKind(other Resource) bool {
	if r.Name != other.Name {
		return false
	}
	r.Scalar, r.Ranges, r.Set = other.Scalar, other.Ranges, other.Set
	r.Role, other.Role = cmp.Or(r.Role, Unreserved), cmp.Or(other.Role, Unreserved)
	return reflect.DeepEqual(r, other)
}

func (r Resource) plus(other Resource) Resource {
	switch {
	case r.Scalar != nil:
		r.Scalar = &Scalar{(thousandths(r.Amount()) + thousandths(other.Amount())) / 1000}
	case r.Set != nil:
		items := slices.Concat(r.Set.Item, cmp.Or(other.Set, &Set{}).Item)
		slices.Sort(items)
		r.Set = &Set{slices.Compact(items)}
	case r.Ranges != nil:
		r.Ranges = &Ranges{coalesce(slices.Concat(r.Ranges.Range, cmp.Or(other.Ranges, &Ranges{}).Range))}
	}
	return r
}

func (r Resource) minus(other Resource) Resource {
	switch {
	case r.Scalar != nil:
		r.Scalar = &Scalar{max(thousandths(r.Amount())-thousandths(other.Amount()), 0) / 1000}
	case r.Set != nil && other.Set != nil:
		r.Set = &Set{slices.DeleteFunc(slices.Clone(r.Set.Item), func(item string) bool { return slices.Contains(other.Set.Item, item) })}
	case r.Ranges != nil && other.Ranges != nil:
		for _, hole := range other.Ranges.Range {
			r.Ranges = &Ranges{without(r.Ranges.Range, hole)}
		}
	}
	return r
}

// coalesce sorts ranges in place, and joins those that touch.
func coalesce(spans []Range) (joined []Range) {
	slices.SortFunc(spans, func(a, b Range) int { return cmp.Compare(a.Begin, b.Begin) })
	for _, span := range spans {
		if last := len(joined) - 1; last >= 0 && (span.Begin <= joined[last].End || span.Begin == joined[last].End+1) {
			joined[last].End = max(joined[last].End, span.End)
		} else {
			joined = append(joined, span)
		}
	}
	return joined
}

func without(spans []Range, hole Range) (left []Range) {
	for _, span := range spans {
		if span.Begin < hole.Begin {
			left = append(left, Range{span.Begin, min(span.End, hole.Begin-1)})
		}
		if span.End > hole.End {
			left = append(left, Range{max(span.Begin, hole.End+1), span.End})
		}
	}
	return left
}
