package config

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/executor/account"
)

const maxReservations = 2000

// DefaultMaxWait is that of a reservation which names none.
const DefaultMaxWait = 30 * time.Second

func (c *Config) readReservations(list value) {
	if !list.atMost(maxReservations) {
		return
	}
	var entries []value
	list.items(func(entry value) {
		r := api.Reservation{ID: fmt.Sprint("config-", len(entries)+1), MaxWait: api.Duration(DefaultMaxWait)}
		if entry.fields(map[string]func(value){
			"id":       func(v value) { r.ID = v.name() },
			"node":     func(v value) { r.Node = v.boolean() },
			"class":    func(v value) { r.Class = v.name() },
			"devices":  func(v value) { r.Devices = v.list(value.name) },
			"users":    func(v value) { r.Users = v.list(value.text) },
			"projects": func(v value) { r.Projects = v.list(value.name) },
			"roles":    func(v value) { r.Roles = v.list(value.role) },
			"lend":     func(v value) { r.Lend = v.boolean() },
			"max_wait": func(v value) { r.MaxWait = api.Duration(v.wait()) },
			"from":     func(v value) { r.From = v.time() },
			"until":    func(v value) { r.Until = v.time() },
		}) {
			entry.check(r.Check())
		}
		c.Reservations, entries = append(c.Reservations, r), append(entries, entry)
	})
	if i, err := devicemgr.CheckReservations(c.Reservations); err != nil {
		entries[i].check(err)
	}
}

func (v value) time() time.Time { return parsed(v, "a time such as 2027-03-01 09:00", ParseTime) }

// ParseTime reads a date, with or without a time of day. Without a zone it is the host's.
func ParseTime(text string) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), time.Local); err == nil {
			return t.UTC(), true
		}
	}
	return time.Time{}, false
}

// AdmitOwners lets the node's owners, and nobody else, change its reservations. It
// needs root. One that the host does not know is an error, and keeps no other out.
func (c Config) AdmitOwners(ctx context.Context) (err error) {
	var uids, gids []int
	for _, owner := range c.Owners {
		if group, isGroup := strings.CutPrefix(owner, "@"); isGroup {
			gid, unknown := account.LookupGroup(ctx, group)
			if err = errors.Join(err, unknown); unknown == nil {
				gids = append(gids, gid)
			}
		} else {
			user, unknown := account.Lookup(ctx, owner)
			if err = errors.Join(err, unknown); unknown == nil {
				uids = append(uids, user.UID)
			}
		}
	}
	return errors.Join(err, devicemgr.AdmitOwners(c.StateDir, uids, gids))
}
