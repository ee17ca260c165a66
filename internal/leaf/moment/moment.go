// Package moment reads a time as people write one.
package moment

import (
	"strings"
	"time"
)

// Parse reads a date, with or without a time of day. Without a zone it is this machine's.
func Parse(text string) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), time.Local); err == nil {
			return t.UTC(), true
		}
	}
	return time.Time{}, false
}
