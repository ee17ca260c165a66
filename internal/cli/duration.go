package cli

import (
	"time"

	"github.com/hotbay/hotbay/api"
)

// parseDuration takes what a config and a spec do, such as 1m30s and 2secs.
func parseDuration(text string) (time.Duration, error) {
	var d api.Duration
	err := d.UnmarshalText([]byte(text))
	return time.Duration(d), err
}

// durationValue is a flag's value. What it holds at first is the flag's default.
type durationValue time.Duration

func (d *durationValue) Type() string { return "duration" }

func (d *durationValue) Set(text string) error {
	parsed, err := parseDuration(text)
	*d = durationValue(parsed)
	return err
}

// String gives zero as "0", which keeps it out of the help.
func (d *durationValue) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}
