package batch

import (
	"context"
	"crypto/sha256"
	"errors"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/executor/account"
)

// peerKey finds, in a request's context, the uid at the other end of its socket.
type peerKey struct{}

func notePeer(ctx context.Context, conn net.Conn) context.Context {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return ctx
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // without a uid, the caller needs a token
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				ctx = context.WithValue(ctx, peerKey{}, int(peer.Uid))
			}
		})
	}
	return ctx
}

// identify goes by the kernel's word on a socket, and else by the token.
func (s *Scheduler) identify(r *http.Request) (account.Account, error) {
	uid, local := r.Context().Value(peerKey{}).(int)
	name := strconv.Itoa(uid)
	if !local {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if name = s.Policy().Tokens[sha256.Sum256([]byte(token))]; name == "" || !strings.EqualFold(scheme, "Bearer") {
			return account.Account{}, refuse(http.StatusUnauthorized, "this address needs a valid token, in $HOTBAY_TOKEN or as a Bearer")
		}
	}
	caller, err := s.users.lookup(r.Context(), name)
	if errors.Is(err, account.ErrUnknown) {
		return caller, refuse(http.StatusForbidden, "the scheduler's host does not know user "+name)
	} else if err != nil {
		return caller, err
	}
	// A name that is a number could be taken for another's uid, here or on an agent.
	if number, err := strconv.Atoi(caller.Name); local && caller.UID != uid || err == nil && number != caller.UID {
		return caller, refuse(http.StatusForbidden, "the user name "+caller.Name+" could be taken for another user's uid")
	}
	return caller, nil
}

// directory remembers users for a short while, since a lookup may go to LDAP
// and a client that follows a job calls several times a second.
type directory struct {
	mu      sync.Mutex
	known   map[string]account.Account
	expires time.Time
}

func (d *directory) lookup(ctx context.Context, name string) (account.Account, error) {
	const keep = 30 * time.Second
	d.mu.Lock()
	if time.Now().After(d.expires) {
		d.known, d.expires = map[string]account.Account{}, time.Now().Add(keep)
	}
	found, ok := d.known[name]
	d.mu.Unlock()
	if ok {
		return found, nil
	}
	found, err := account.Lookup(ctx, name)
	if err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.known[name] = found
	}
	return found, err
}

// isAmong takes user names, and group names after an @.
func isAmong(ctx context.Context, caller account.Account, members []string) bool {
	return slices.ContainsFunc(members, func(member string) bool {
		group, isGroup := strings.CutPrefix(member, "@")
		if !isGroup {
			return member == caller.Name
		}
		gid, err := account.LookupGroup(ctx, group)
		return err == nil && (gid == caller.GID || slices.Contains(caller.Groups, gid))
	})
}
