package show

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hotbay/hotbay/api"
)

const (
	tableWidth = 100
	// narrowest is how far a column is cut to make the table fit.
	narrowest = 10
	gap       = 2
)

// Row is a line of the table of devices. Agent is "" in a table of one host.
type Row struct {
	Agent string
	api.Device
}

// Rows has a host's devices, and then the missing ones.
func Rows(agent string, devices, missing []api.Device) (rows []Row) {
	for _, d := range slices.Concat(devices, missing) {
		rows = append(rows, Row{agent, d})
	}
	return rows
}

// column has its title first.
type column []string

func (c column) width() (width int) {
	for _, cell := range c {
		width = max(width, utf8.RuneCountInString(cell))
	}
	return width
}

// Devices writes a table of at most 100 columns. A reason that does not fit goes below its
// row. A wide table has no limit, and has each holder's task and framework.
func Devices(w io.Writer, rows []Row, cluster, wide bool) error {
	var columns []column
	add := func(title string, cell func(Row) string) column {
		c := column{title}
		for _, row := range rows {
			c = append(c, cmp.Or(Text(cell(row)), "-"))
		}
		columns = append(columns, c)
		return c
	}
	holders := func(title string, field func(api.Holder) string) column {
		return add(title, func(r Row) string { return joinHolders(r.Holders, field) })
	}
	var agents, names column
	if cluster {
		agents = add("AGENT", func(r Row) string { return r.Agent })
	}
	if slices.ContainsFunc(rows, func(r Row) bool { return r.Name != "" }) {
		names = add("NAME", func(r Row) string { return r.Name })
	}
	ids := add("ID", func(r Row) string { return r.ID })
	classes := add("CLASS", func(r Row) string { return r.Class })
	add("STATE", func(r Row) string { return string(r.State) })
	jobs := holders("JOB", jobOf)
	users := holders("USER", func(h api.Holder) string { return h.User })
	add("SINCE", func(r Row) string { return moment(cmp.Or(r.Since, r.LastSeen)) })
	if wide {
		holders("TASK", func(h api.Holder) string { return h.Task })
		holders("FRAMEWORK", func(h api.Holder) string { return h.Framework })
		return writeColumns(w, columns, rows, 0)
	}
	for _, c := range []column{jobs, users, agents, classes, ids, names} {
		excess := -gap - tableWidth
		for _, other := range columns {
			excess += other.width() + gap
		}
		for i, width := 0, max(c.width()-excess, narrowest); i < len(c); i++ {
			c[i] = abridge(c[i], width)
		}
	}
	return writeColumns(w, columns, rows, tableWidth)
}

// writeColumns adds the reasons. limit is 0 for none.
func writeColumns(w io.Writer, columns []column, rows []Row, limit int) error {
	lines := make([]string, len(rows)+1)
	for _, c := range columns {
		for i, width := 0, c.width()+gap; i < len(c); i++ {
			lines[i] += fmt.Sprintf("%-*s", width, c[i])
		}
	}
	// end puts the last cell on a line if that fits, and otherwise what goes below the line.
	end := func(i int, cell, below string) {
		if limit == 0 || utf8.RuneCountInString(lines[i]+cell) <= limit {
			lines[i] += cell
		} else {
			lines[i] = strings.TrimRight(lines[i], " ") + wrap(below, "\n    ", limit-len("    "))
		}
	}
	end(0, "REASON", "")
	for i, row := range rows {
		reason := Text(reasonOf(row.Device))
		end(i+1, cmp.Or(reason, "-"), reason)
	}
	_, err := fmt.Fprintln(w, strings.Join(lines, "\n"))
	return err
}

// jobOf is the number in a task's id such as job-12.1, or else that id.
func jobOf(h api.Holder) string {
	var job, attempt uint64
	if _, err := fmt.Sscanf(h.Task, "job-%d.%d", &job, &attempt); err != nil {
		return h.Task
	}
	return fmt.Sprint(job)
}

func joinHolders(holders []api.Holder, field func(api.Holder) string) string {
	var cells []string
	for _, h := range holders {
		cells = append(cells, field(h))
	}
	return strings.Join(cells, ",")
}

// reasonOf leaves out what the other columns say.
func reasonOf(d api.Device) string {
	tasks := strings.ReplaceAll(joinHolders(d.Holders, func(h api.Holder) string { return h.Task }), ",", " and task ")
	switch {
	case d.Reason == "held by task "+tasks:
		return ""
	case !d.LastSeen.IsZero():
		return d.Reason + "; last seen " + d.LastSeen.Local().Format("2006-01-02 15:04")
	default:
		return d.Reason
	}
}

// moment is a time of day, or for an earlier day its date.
func moment(t time.Time) string {
	switch t = t.Local(); {
	case t.IsZero():
		return ""
	case t.Format(time.DateOnly) == time.Now().Format(time.DateOnly):
		return t.Format("15:04")
	default:
		return t.Format("Jan02")
	}
}

// abridge cuts the middle, since ids differ at either end.
func abridge(text string, width int) string {
	runes := []rune(text)
	if len(runes) <= width {
		return text
	}
	start := (width - len("..")) / 2
	return string(runes[:start]) + ".." + string(runes[len(runes)-(width-len("..")-start):])
}

// wrap starts each line with lead, and cuts a word that is longer than a line.
func wrap(text, lead string, width int) string {
	var wrapped strings.Builder
	used := width
	for word := range strings.FieldsSeq(text) {
		for piece := range slices.Chunk([]rune(word), width) {
			if used+1+len(piece) > width {
				wrapped.WriteString(lead)
				used = len(piece)
			} else {
				wrapped.WriteString(" ")
				used += 1 + len(piece)
			}
			wrapped.WriteString(string(piece))
		}
	}
	return wrapped.String()
}
