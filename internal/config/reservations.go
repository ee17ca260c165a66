package config

import (
	"fmt"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/hostapi"
)

const maxReservations = 2000

func readReservations(list value, idOf func(idOrName string) string) (reservations []api.Reservation) {
	if !list.atMost(maxReservations) {
		return nil
	}
	var entries []value
	list.items(func(entry value) {
		r := api.Reservation{ID: fmt.Sprint("config-", len(entries)+1), MaxWait: api.Duration(hostapi.DefaultMaxWait)}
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
