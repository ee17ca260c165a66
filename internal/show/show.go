// Package show writes devices, reports and events for people. Whatever text
// comes from a device or a task is kept from acting on the terminal.
package show

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/hotbay/hotbay/api"
)

// Text makes s one printable line.
func Text(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return unicode.ReplacementChar
		default:
			return r
		}
	}, s)
}

// Table writes rows in aligned columns, with a dash for an empty cell.
func Table(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(Text(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// Problem is one line.
func Problem(p api.Problem) string {
	return Text(p.Source + ": " + strings.ReplaceAll(p.Message, "\n", "; "))
}

// Changes has one line for each thing that a report says.
func Changes(report api.Report) []string {
	var lines []string
	for _, d := range report.Devices {
		line := d.NameOrID() + " " + string(d.State)
		if d.Reason != "" {
			line += " (" + d.Reason + ")"
		} else if len(d.Holders) > 0 {
			line += fmt.Sprintf(" (%d of %d shares held)", len(d.Holders), d.Shares)
		}
		lines = append(lines, Text(line))
	}
	for _, id := range report.Removed {
		lines = append(lines, Text(id)+" removed")
	}
	for _, d := range report.Missing {
		lines = append(lines, Text(fmt.Sprintf("%s %s (%s)", d.NameOrID(), d.State, d.Reason)))
	}
	if !report.Full && report.Resources != nil {
		lines = append(lines, "resources "+Resources(report.Resources))
	}
	if len(report.Attributes) > 0 || !report.Full && report.Attributes != nil {
		lines = append(lines, "attributes "+cmp.Or(Pairs(report.Attributes), "none"))
	}
	lines = slices.Concat(lines, Slurm(report.Slurm), Owners(report))
	for _, p := range report.Problems {
		lines = append(lines, "problem with "+Problem(p))
	}
	if !report.Full && report.Problems != nil && len(report.Problems) == 0 {
		lines = append(lines, "no more problems")
	}
	return lines
}
