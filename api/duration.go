package api

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Duration is a [time.Duration] that JSON carries as text, such as "1m30s". It
// also reads one number with a unit in words, such as Mesos' "2secs" or "3 days".
type Duration time.Duration

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) {
	return []byte(time.Duration(d).String()), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(data []byte) error {
	text := strings.TrimSpace(string(data))
	if parsed, err := time.ParseDuration(text); err == nil {
		*d = Duration(parsed)
		return nil
	}
	number := strings.TrimRightFunc(text, unicode.IsLetter)
	unit := durationUnit(text[len(number):])
	number = strings.TrimSpace(number)
	value, err := strconv.ParseFloat(number, 64)
	nanoseconds := math.Round(value * float64(unit))
	if err != nil || unit == 0 || !numberSyntax().MatchString(number) || nanoseconds >= math.MaxInt64 {
		return fmt.Errorf(`%.40q is not a duration such as "30s" or "1m30s"`, text)
	}
	*d = Duration(nanoseconds)
	return nil
}

// durationUnit is zero for an unknown one, and for M, which may mean months.
func durationUnit(name string) time.Duration {
	if name == "M" {
		return 0
	}
	switch strings.ToLower(name) {
	case "ns":
		return time.Nanosecond
	case "us":
		return time.Microsecond
	case "ms":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	case "week", "weeks":
		return 7 * 24 * time.Hour
	default:
		return 0
	}
}
