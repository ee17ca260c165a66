package config

import (
	"fmt"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
)

const maxReservations = 2000

// DefaultMaxWait is that of a reservation which names none.
const DefaultMaxWait = 30 * time.Second

func readReservations(list value, idOf func(idOrName string) string) (reservations []api.Reservation) {
	if !list.atMost(maxReservations) {
		return nil
	}
	var entries []value
	list.items(func(entry value) {
		r := api.Reservation{ID: fmt.Sprint("config-", len(entries)+1), MaxWait: api.Duration(DefaultMaxWait)}
		if entry.fields(map[string]func(value){
			"id":       func(v value) { r.ID = v.name() },
			"node":     func(v value) { r.Node = v.boolean() },
			"class":    func(v value) { r.Class = v.name() },
			"devices":  func(v value) { r.Devices = v.list(func(v value) string { return idOf(v.name()) }) },
			"users":    func(v value) { r.Users = v.list(value.text) },
			"projects": func(v value) { r.Projects = v.list(value.name) },
			"roles":    func(v value) { r.Roles = v.list(role) },
			"lend":     func(v value) { r.Lend = v.boolean() },
			"max_wait": func(v value) { r.MaxWait = api.Duration(v.wait()) },
			"from":     func(v value) { r.From = v.time() },
			"until":    func(v value) { r.Until = v.time() },
		}) {
			entry.check(r.Check())
		}
		reservations = append(reservations, r)
		entries = append(entries, entry)
	})
	if i, err := devicemgr.CheckReservations(reservations); err != nil {
		entries[i].check(err)
	}
	return reservations
}

// ParseTime reads a date, with or without a time of day. Without a zone it is the host's.
func ParseTime(text string) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), time.Local); err == nil {
			return t.UTC(), true
		}
	}
	return time.Time{}, false
}
