package sbatch

import (
	"strconv"
	"strings"
	"time"
)

// ParseCount reads a number from 1 to 2³⁰-1.
func ParseCount(value string) (n int, ok bool) {
	parsed, err := strconv.ParseUint(value, 10, 30)
	return int(parsed), err == nil && parsed > 0
}

// ParseMem reads such as 500, 16G or 16GB, and returns MiB. As in Slurm, each unit is a power of two.
func ParseMem(value string) (mib int, ok bool) {
	digits := strings.TrimRight(strings.ToUpper(value), "KMGTB")
	kibPerUnit := map[string]int64{"K": 1, "": 1 << 10, "M": 1 << 10, "G": 1 << 20, "T": 1 << 30}
	unit := kibPerUnit[strings.TrimSuffix(strings.ToUpper(value)[len(digits):], "B")]
	n, ok := ParseCount(digits)
	size := (int64(n)*unit + 1023) >> 10
	return int(size), ok && size > 0 && size <= 1<<30
}

// ParseTime reads M, M:S, H:M:S, D-H, D-H:M and D-H:M:S. The time must not be zero.
func ParseTime(value string) (limit time.Duration, ok bool) {
	units := []time.Duration{time.Minute, time.Second}
	parts := strings.Split(value, ":")
	if days, hours, has := strings.Cut(parts[0], "-"); has {
		units = []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
		parts = append([]string{days, hours}, parts[1:]...)
	} else if len(parts) > 2 {
		units = []time.Duration{time.Hour, time.Minute, time.Second}
	}
	if len(parts) > len(units) {
		return 0, false
	}
	const mostPerPart = 50 * 365 * 24 * time.Hour // so that the sum cannot overflow
	for i, part := range parts {
		n, err := strconv.ParseUint(part, 10, 32)
		if err != nil || time.Duration(n) > mostPerPart/units[i] {
			return 0, false
		}
		limit += time.Duration(int64(n) * int64(units[i]))
	}
	return limit, limit > 0
}
