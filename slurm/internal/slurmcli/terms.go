package slurmcli

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// Terms are what a partition allows its jobs. A time of 0 is none.
type Terms struct {
	Partition string `json:"partition"`
	// State is in lower case. It is "" if Slurm has no such partition.
	State       string        `json:"state"`
	MaxTime     time.Duration `json:"max_time,omitzero"`
	DefaultTime time.Duration `json:"default_time,omitzero"`
	GraceTime   time.Duration `json:"grace_time,omitzero"`
}

func parseTerms(partition, out string) (Terms, error) {
	r := record{command: "scontrol show partition", lines: strings.Split(out, "\n")}
	state, _ := r.text("State")
	longest, line := r.text("MaxTime")
	terms := Terms{Partition: partition, State: strings.ToLower(state)}
	var known bool
	if terms.MaxTime, known = parseTimeLimit(longest); !known {
		r.fail(line, errors.New("MaxTime is not a time"))
	}
	// These two are only for people to read.
	terms.DefaultTime, _ = parseTimeLimit(r.optional("DefaultTime"))
	terms.GraceTime, _ = time.ParseDuration(r.optional("GraceTime") + "s")
	return terms, r.err
}

var timeLimitSyntax = pattern(`^(?:(\d{1,5})-)?(\d\d):(\d\d):(\d\d)$`)

// parseTimeLimit reads such as 2-12:00:00.
func parseTimeLimit(text string) (limit time.Duration, known bool) {
	parts := timeLimitSyntax().FindStringSubmatch(text)
	if parts == nil {
		return 0, text == "UNLIMITED"
	}
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		n, _ := strconv.Atoi(parts[i+1]) // the days may be missing
		limit += time.Duration(n) * unit
	}
	return limit, true
}
