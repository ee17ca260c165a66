package api

import (
	"github.com/hotbay/hotbay/internal/leaf/preempt"
	"github.com/hotbay/hotbay/internal/leaf/spelling"
	"github.com/hotbay/hotbay/internal/leaf/strictjson"
)

// Verdict is the earlier name of [StateFunc]. The two are the same type.
//
// Deprecated: Use [StateFunc].
type Verdict func(Device) (State, string)

// Decode reads a JSON object that a person may have written, as strictly as
// [ParseSpec] does, into a struct whose fields all have a json tag. It takes
// UTF-8, and UTF-16 with a byte-order mark. Its errors name the field at fault.
//
// Deprecated: Use the Parse function of the format, or encoding/json for your own.
func Decode[T any](data []byte, into *T) error { return strictjson.Decode(data, into) }

// Suggest returns such as "did you mean count? " if word looks like a typo of
// one of the choices, and else "".
//
// Deprecated: It words Hotbay's own errors, and has no replacement.
func Suggest(word string, choices ...string) string { return spelling.Suggest(word, choices) }

// Fewest chooses borrowers who together have those cpus and mem, and satisfy also,
// which may be nil. It takes all who are leaving, and then as few as it can, the
// youngest first.
//
// Deprecated: Use [Report.Victims].
func Fewest(borrowers []Borrower, cpus, mem float64, also func(gone []Borrower) bool) (gone []Borrower, enough bool) {
	return preempt.Fewest(borrowers, Borrower.task, cpus, mem, also)
}
