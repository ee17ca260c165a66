package mesos

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// DurationInfo is a duration in a Mesos message.
type DurationInfo struct {
	Nanoseconds time.Duration `json:"nanoseconds"`
}

var durationUnits = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "ms": time.Millisecond,
	"secs": time.Second, "mins": time.Minute, "hrs": time.Hour,
	"days": 24 * time.Hour, "weeks": 7 * 24 * time.Hour,
}

// parseDuration reads a duration as Mesos' flags and environment write it, such
// as "5secs" or "1.5mins".
func parseDuration(s string) (time.Duration, error) {
	number := strings.TrimRight(s, "abcdefghijklmnopqrstuvwxyz")
	unit, known := durationUnits[s[len(number):]]
	value, err := strconv.ParseFloat(number, 64)
	if !known || err != nil || !(value >= 0) {
		return 0, fmt.Errorf("%q is not a Mesos duration such as 5secs or 15mins", s)
	}
	if ns := math.Round(value * float64(unit)); ns < math.MaxInt64 {
		return time.Duration(ns), nil
	}
	return math.MaxInt64, nil
}
