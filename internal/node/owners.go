package node

import (
	"context"
	"errors"
	"strings"

	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/executor/account"
	"github.com/hotbay/hotbay/internal/config"
)

// AdmitOwners lets the config's owners, and nobody else, change the node's
// reservations. It needs root. An unknown owner is an error, but the others are admitted.
func AdmitOwners(ctx context.Context, c config.Config) error {
	uids, gids, unknown := LookupOwners(ctx, c.Owners)
	return errors.Join(errors.Join(unknown...), devicemgr.AdmitOwners(c.StateDir, uids, gids))
}

// LookupOwners takes users, and groups after an @. It has an error for each unknown one.
func LookupOwners(ctx context.Context, owners []string) (uids, gids []int, unknown []error) {
	for _, owner := range owners {
		if group, isGroup := strings.CutPrefix(owner, "@"); isGroup {
			if gid, err := account.LookupGroup(ctx, group); err != nil {
				unknown = append(unknown, err)
			} else {
				gids = append(gids, gid)
			}
		} else if user, err := account.Lookup(ctx, owner); err != nil {
			unknown = append(unknown, err)
		} else {
			uids = append(uids, user.UID)
		}
	}
	return uids, gids, unknown
}
