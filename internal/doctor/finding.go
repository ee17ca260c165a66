// Package doctor checks whether a host is ready for Hotbay. Each check returns
// findings, and each finding that is not good says what to do about it.
package doctor

import "fmt"

// Level says how much a finding matters.
type Level string

// The levels, as they are printed.
const (
	OK Level = "ok"
	// Skipped means that the check does not apply, or could not be made.
	Skipped Level = "skip"
	// Warning means that tasks can run, and something may not be as intended.
	Warning Level = "warn"
	// Failure means that some tasks cannot run.
	Failure Level = "FAIL"
)

// Finding is one result of a check.
type Finding struct {
	Level Level
	Text  string
	// Remedy is set for each warning and failure.
	Remedy string
}

func ok(format string, args ...any) Finding { return Finding{OK, fmt.Sprintf(format, args...), ""} }
func skip(text string) Finding              { return Finding{Skipped, text, ""} }
func warn(text, remedy string) Finding      { return Finding{Warning, text, remedy} }
func fail(text, remedy string) Finding      { return Finding{Failure, text, remedy} }
