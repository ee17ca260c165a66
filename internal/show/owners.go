package show

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
)

// Reservations is a table, with its titles.
func Reservations(report api.Report) [][]string {
	rows := [][]string{{"ID", "COVERS", "OWNERS", "PHASE", "MAX WAIT", "FROM", "UNTIL", "BORROWERS"}}
	moment := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.Local().Format(time.DateTime)
	}
	for _, r := range report.Reservations {
		var owners, borrowers []string
		for i, names := range [][]string{r.Users, r.Projects, r.Roles} {
			for _, name := range names {
				owners = append(owners, []string{"user:", "project:", "role:"}[i]+name)
			}
		}
		for _, b := range report.Borrowers {
			if slices.Contains(b.Reservations, r.ID) {
				borrowers = append(borrowers, b.Holder.Task)
			}
		}
		covers := cmp.Or(strings.Join(namesOf(report, r.Devices), ","), "node")
		if r.Class != "" {
			covers = "class:" + r.Class
		}
		rows = append(rows, []string{
			r.ID, covers, strings.Join(owners, ","), string(r.Phase), time.Duration(r.MaxWait).String(), moment(r.From), moment(r.Until), strings.Join(borrowers, ","),
		})
	}
	return rows
}

// Owners has a line for each reservation and each reclaim that a report has.
func Owners(report api.Report) (lines []string) {
	for _, r := range report.Reservations {
		r.Devices = namesOf(report, r.Devices)
		lines = append(lines, Text(fmt.Sprintf("%s is %s", r, r.Phase)))
	}
	if !report.Full && report.Reservations != nil && lines == nil {
		lines = append(lines, "no more reservations")
	}
	for _, r := range report.Reclaims {
		lines = append(lines, Text(strings.TrimSuffix(fmt.Sprintf("reclaim %s is %s: %s", r.ID, r.State, r.Reason), ": ")))
	}
	return lines
}

// namesOf leaves the id of a device that has no name.
func namesOf(report api.Report, ids []string) (names []string) {
	for _, id := range ids {
		d, _ := report.Find(id)
		names = append(names, cmp.Or(d.Name, id))
	}
	return names
}
