package slurmcli

import (
	"slices"
)

// oldestRelease is the first whose sinfo and squeue have every column that is needed.
const oldestRelease = "21.08"

// optionalColumns may be missing, and then read as empty. squeue has ExcNodes from 24.05.
var optionalColumns = []string{"ExcNodes"}

var (
	// sinfo and squeue both complain so of a column that they do not know. Then they
	// leave it empty, and succeed.
	unknownColumn = pattern(`Invalid \w+ format specification: (\S+)`)
	releaseNumber = pattern(`\d+\.\d+\.\d+`)
)

// missingColumn returns the first needed column that a command's stderr rejects, or "".
func missingColumn(stderr string) string {
	for _, parts := range unknownColumn().FindAllStringSubmatch(stderr, -1) {
		if !slices.Contains(optionalColumns, parts[1]) {
			return parts[1]
		}
	}
	return ""
}
