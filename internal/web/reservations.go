package web

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/hostapi"
	"github.com/hotbay/hotbay/internal/jobs"
)

const (
	reservationsPerPage = 30
	// The form offers so many hosts, and so many devices of each. A search finds the other hosts.
	hostsOffered, devicesOffered = 20, 64
	borrowersShown               = 10
)

type reservationsView struct {
	Search, User string
	Week         int
	Weeks        []choice
	Days         []day
	// Now is where the present is in the week, or "".
	Now       string
	Rows      []reservationRow
	Pager     pager
	Offers    []offer
	MoreHosts bool
}

type day struct {
	Name, X string
	Number  int
	Today   bool
}

type reservationRow struct {
	api.Reservation
	Host                 *jobs.Agent
	What, Owners, Period string
	// Marks is empty if it is not in the week.
	Marks         []mark
	Borrowers     []borrower
	MoreBorrowers int
	Reclaim       *api.Reclaim
}

type borrower struct {
	api.Borrower
	Job jobs.ID
}

// offer is what can be reserved on one host.
type offer struct {
	Host    string
	Options []option
}

// option has in Value what [reserve] takes, and in Words the flags that say the same.
type option struct{ Label, Value, Words string }

func loadReservations(v visit) (view, error) {
	week, badWeek := v.number("week", 0, 0, 520)
	number, badPage := v.number("page", 1, 1, math.MaxInt32/reservationsPerPage)
	cluster, err := v.cluster()
	if err := cmp.Or(badWeek, badPage, err); err != nil {
		return view{}, err
	} else if len(v.param("q")) > maxSearch {
		return view{}, errLongSearch
	}
	page := reservationsView{Search: v.param("q"), User: v.User, Week: week}
	shown := page.drawWeek(v, time.Now())
	matched := 0
	for i := range cluster.Agents {
		a := &cluster.Agents[i]
		if page.Search != "" && !containsFold(a.Hostname, page.Search) {
			continue
		}
		if page.MoreHosts = len(page.Offers) == hostsOffered; !page.MoreHosts {
			page.Offers = append(page.Offers, offerOn(a))
		}
		for _, r := range a.Reservations {
			if matched/reservationsPerPage == number-1 {
				page.Rows = append(page.Rows, newReservationRow(v, a, r, shown))
			}
			matched++
		}
	}
	page.Pager = numberedPager(v, number, matched, reservationsPerPage)
	return view{template: "reservations", title: "Reservations", data: page}, nil
}

// drawWeek returns the seven days that the page shows. The first week begins today.
func (page *reservationsView) drawWeek(v visit, now time.Time) window {
	first := time.Date(now.Year(), now.Month(), now.Day()+7*page.Week, 0, 0, 0, 0, time.Local)
	week := window{first, first.AddDate(0, 0, 7)}
	for i := range 7 {
		t := first.AddDate(0, 0, i)
		page.Days = append(page.Days, day{Name: t.Format("Mon"), Number: t.Day(), X: week.at(t), Today: i == 0 && page.Week == 0})
	}
	if page.Week == 0 {
		page.Now = week.at(now.Truncate(5 * time.Minute))
	} else {
		page.Weeks = []choice{{Label: "Earlier", Link: v.linkWith("week", strconv.Itoa(page.Week-1))}}
	}
	page.Weeks = append(page.Weeks,
		choice{Label: first.Format("2 Jan") + " – " + first.AddDate(0, 0, 6).Format("2 Jan"), Link: v.linkWith(), Current: true},
		choice{Label: "Later", Link: v.linkWith("week", strconv.Itoa(page.Week+1))})
	return week
}

func newReservationRow(v visit, a *jobs.Agent, r api.Reservation, week window) reservationRow {
	row := reservationRow{Reservation: r, Host: a, What: "the whole host", Period: "with no end"}
	if r.Class != "" {
		row.What = "every " + r.Class
	} else if !r.Node {
		var names []string
		for _, id := range r.Devices {
			d, _ := api.Report{Devices: a.Devices, Missing: a.Missing}.Find(id)
			names = append(names, cmp.Or(d.Name, id))
		}
		row.What = strings.Join(names, ", ")
	}
	owners := slices.Clone(r.Users)
	for _, project := range r.Projects {
		owners = append(owners, "project "+project)
	}
	for _, role := range r.Roles {
		owners = append(owners, "role "+role)
	}
	row.Owners = strings.Join(owners, ", ")
	if !r.Until.IsZero() {
		row.Period = "until " + when(r.Until)
	}
	if !r.From.IsZero() {
		row.Period = "from " + when(r.From) + " " + row.Period
	}
	if period := (window{r.From, r.Until}); week.clip(period).length() > 0 {
		row.Marks = []mark{week.mark(period, string(r.Phase), row.Period)}
	}
	row.addBorrowers(v)
	return row
}

func (row *reservationRow) addBorrowers(v visit) {
	for _, b := range row.Host.Borrowers {
		switch {
		case !slices.Contains(b.Reservations, row.ID):
		case len(row.Borrowers) == borrowersShown:
			row.MoreBorrowers++
		default:
			row.Borrowers = append(row.Borrowers, borrower{b, jobOf(v, row.Host.ID, b.Holder).ID})
		}
	}
	for _, reclaim := range row.Host.Reclaims {
		if reclaim.State != api.Refused && slices.Contains(reclaim.Reservations, row.ID) {
			row.Reclaim = &reclaim
		}
	}
}

// Icon is that of its phase.
func (row reservationRow) Icon() string {
	switch row.Phase {
	case api.Ahead:
		return "waiting"
	case api.Lent:
		return "link"
	default:
		return "reserved"
	}
}

func offerOn(a *jobs.Agent) offer {
	o := offer{Host: a.Hostname}
	add := func(label string, flags ...string) {
		o.Options = append(o.Options, option{
			Label: label + " on " + a.Hostname, Value: strings.Join(flags, "=") + " " + a.ID, Words: shellWords(append([]string{"--agent", a.Hostname}, flags...)),
		})
	}
	add("everything", "--node")
	var classes []string
	devices := slices.Concat(a.Devices, a.Missing)
	for _, d := range devices {
		if !slices.Contains(classes, d.Class) {
			classes = append(classes, d.Class)
			add("every "+d.Class, "--class", d.Class)
		}
	}
	for _, d := range devices[:min(len(devices), devicesOffered)] {
		add(d.NameOrID(), "--device", d.NameOrID())
	}
	return o
}

// moment reads a field of a date and a time in the scheduler's zone, which may be empty.
func (v visit) moment(name string) (time.Time, error) {
	if v.field(name) == "" {
		return time.Time{}, nil
	}
	t, err := time.ParseInLocation("2006-01-02T15:04", v.field(name), time.Local)
	if err != nil {
		return t, refuse(http.StatusBadRequest, "%s: %.40q is not a time such as 2027-03-01T09:00", name, v.field(name))
	}
	return t, nil
}

// names reads a list with commas, as a flag does.
func (v visit) names(name string) []string {
	return strings.FieldsFunc(v.field(name), func(r rune) bool { return r == ',' || r == ' ' })
}

func reserve(v visit) (outcome, error) {
	what, agent, _ := strings.Cut(v.field("what"), " ")
	r := api.Reservation{ID: v.field("name"), Users: v.names("user"), Projects: v.names("project"), Lend: v.field("lend") != ""}
	switch flag, name, _ := strings.Cut(what, "="); flag {
	case "--node":
		r.Node = true
	case "--class":
		r.Class = name
	case "--device":
		r.Devices = []string{name}
	}
	var badFrom, badUntil, badWait error
	r.From, badFrom = v.moment("from")
	r.Until, badUntil = v.moment("until")
	if r.MaxWait.UnmarshalText([]byte(cmp.Or(v.field("max-wait"), hostapi.DefaultMaxWait.String()))) != nil {
		badWait = refuse(http.StatusBadRequest, "%.40q is not a duration such as 30s or 5m", v.field("max-wait"))
	}
	if agent == "" {
		return outcome{}, refuse(http.StatusBadRequest, "choose what to reserve")
	} else if err := cmp.Or(badFrom, badUntil, badWait); err != nil {
		return outcome{}, err
	}
	made, err := v.api.Host(agent).Reserve(v.Context(), hostapi.Reserve{Reservation: r})
	message := fmt.Sprintf("Reservation %s is made.", made.Reservation.ID)
	for _, warning := range made.Warnings {
		message += " " + sentence(warning)
	}
	if len(made.Staying) > 0 {
		message += " Tasks that have it already run on."
	}
	return outcome{Message: message}, err
}

func cancelReservation(v visit) (outcome, error) {
	id := v.PathValue("id")
	return outcome{Message: "Reservation " + id + " is cancelled."}, v.api.Host(v.PathValue("agent")).Unreserve(v.Context(), id)
}

func reclaim(v visit) (outcome, error) {
	begun, err := v.api.Host(v.PathValue("agent")).Reclaim(v.Context(), hostapi.Reclaim{Reservation: v.PathValue("id"), Hold: api.Duration(hostapi.DefaultHold)})
	return outcome{Message: fmt.Sprintf("%s told to go. It is not lent again before %s.", plural(len(begun.Victims), "borrower"), when(begun.Reclaim.Until))}, err
}
