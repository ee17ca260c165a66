// Package size reads sizes such as 4GiB, in one way for flags, the config, device
// requests and Slurm's output.
package size

import (
	"strconv"
	"strings"
)

// MiB is the unit in which Mesos and Slurm count memory.
const MiB = 1 << 20

// Size is a number, with or without a unit.
type Size struct {
	// Value is in bytes if there is a unit.
	Value float64
	// Number is the number as it was written.
	Number string
	// Unit is in its standard spelling, such as B, kB or GiB. A bare number has none.
	Unit string
}

var units = [...]struct{ decimal, binary string }{
	{"kB", "KiB"}, {"MB", "MiB"}, {"GB", "GiB"}, {"TB", "TiB"}, {"PB", "PiB"},
}

// Parse reads such as -1.5, 40GiB, 512 kB and 4g. A unit may be in either case. 4G and
// 4Gi are 4GiB, as in Slurm and Docker, and 4GB is a power of ten. Parse does not
// allocate, since every match of a device runs through it.
func Parse(text string) (Size, bool) {
	number := strings.TrimRight(text, "kKmMgGtTpPiIbB")
	unit, factor := parseUnit(text[len(number):])
	number = strings.TrimSuffix(number, " ")
	whole, fraction, dotted := strings.Cut(strings.TrimPrefix(number, "-"), ".")
	if factor == 0 || !isDigits(whole) || dotted && !isDigits(fraction) {
		return Size{}, false
	}
	value, err := strconv.ParseFloat(number, 64)
	return Size{Value: value * factor, Number: number, Unit: unit}, err == nil
}

// In gives the size in a unit of so many bytes, which is also that of a bare number.
func (s Size) In(unit float64) float64 {
	if s.Unit == "" {
		return s.Value
	}
	return s.Value / unit
}

// parseUnit returns a unit's standard spelling and its bytes, or 0 if it is none.
func parseUnit(text string) (string, float64) {
	if text == "" {
		return "", 1
	} else if strings.EqualFold(text, "B") {
		return "B", 1
	}
	decimal, binary := 1.0, 1.0
	for _, unit := range units {
		decimal *= 1000
		binary *= 1024
		if strings.EqualFold(text, unit.decimal) {
			return unit.decimal, decimal
		} else if len(text) <= len(unit.binary) && strings.EqualFold(text, unit.binary[:len(text)]) {
			return unit.binary, binary
		}
	}
	return "", 0
}

func isDigits(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}
