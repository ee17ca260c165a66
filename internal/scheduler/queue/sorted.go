package queue

import "slices"

// sorted is a set in order. Adding near its end and removing near either end are cheap,
// and that is where a queue changes. An element's order must not change while it is in the set.
type sorted[T any] []T

func (s *sorted[T]) insert(item T, order func(a, b T) int) {
	i, _ := slices.BinarySearchFunc(*s, item, order)
	*s = slices.Insert(*s, i, item)
}

func (s *sorted[T]) remove(item T, order func(a, b T) int) {
	list := *s
	switch i, found := slices.BinarySearchFunc(list, item, order); {
	case !found:
	case len(list) == 1:
		*s = nil
	case i < len(list)/2:
		copy(list[1:], list[:i])
		clear(list[:1])
		*s = list[1:]
	default:
		*s = slices.Delete(list, i, i+1)
	}
}
