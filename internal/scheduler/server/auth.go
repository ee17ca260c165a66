package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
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
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/logins"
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

// userKey finds, in the context of a request made in this process, the name of its user.
type userKey struct{}

// bearer is the sum of a request's token, or "".
func bearer(r *http.Request) jobs.Sum {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return logins.SumOf(token)
}

// UserOfToken takes the sum of a token. It is "" unless the policy or the store has that token now.
func (s *Server) UserOfToken(sum jobs.Sum) string {
	raw, err := hex.DecodeString(string(sum))
	if err != nil || len(raw) != sha256.Size {
		return ""
	}
	return cmp.Or(s.Policy().Tokens[[sha256.Size]byte(raw)], s.Tokens.UserOfSum(sum))
}

// authenticate goes by the kernel's word on a socket, by the web page's in this process, and else by the token.
func (s *Server) authenticate(r *http.Request) (account.Account, error) {
	uid, local := r.Context().Value(peerKey{}).(int)
	name, inProcess := r.Context().Value(userKey{}).(string)
	switch {
	case local:
		name = strconv.Itoa(uid)
	case !inProcess:
		if name = s.UserOfToken(bearer(r)); name == "" {
			return account.Account{}, refuse(http.StatusUnauthorized, "this address needs a valid token, in $HOTBAY_TOKEN or as a Bearer; if yours was revoked, get another and run hotbay login")
		}
	}
	caller, err := s.users.lookup(r.Context(), name)
	if errors.Is(err, account.ErrUnknown) {
		return caller, refuse(http.StatusForbidden, "the scheduler's host does not know user %s", name)
	} else if err != nil {
		return caller, err
	}
	// A name that is a number could be taken for another's uid, here or on an agent.
	if number, err := strconv.Atoi(caller.Name); local && caller.UID != uid || err == nil && number != caller.UID {
		return caller, refuse(http.StatusForbidden, "the user name %s could be taken for another user's uid", caller.Name)
	}
	return caller, nil
}

// authorize decides whether the caller may submit this.
func (s *Server) authorize(c call, request jobs.Request) error {
	switch {
	case request.User != "" && request.User != c.caller.Name:
		return refuse(http.StatusForbidden, "you are %s, and cannot run a job as %.80q", c.caller.Name, request.User)
	case c.caller.UID == 0 && !s.AllowRoot:
		return refuse(http.StatusForbidden, "jobs do not run as root: submit as another user, or give the scheduler --allow-root")
	case request.Project != "" && !c.isAmong(s.Policy().Projects[request.Project].Members):
		return refuse(http.StatusForbidden, "the scheduler's policy does not list %s in a project %.80q", c.caller.Name, request.Project)
	default:
		return nil
	}
}

func (s *Server) isAdmin(c call) bool { return c.caller.UID == 0 || c.isAmong(s.Policy().Admins) }

// isAmong looks for the caller in a list of user names, and of group names after an @.
func (c call) isAmong(members []string) bool {
	return slices.ContainsFunc(members, func(member string) bool {
		group, isGroup := strings.CutPrefix(member, "@")
		if !isGroup {
			return member == c.caller.Name
		}
		gid, err := account.LookupGroup(c.Context(), group)
		return err == nil && (gid == c.caller.GID || slices.Contains(c.caller.Groups, gid))
	})
}

// userCache remembers users for a short while, since a lookup may go to LDAP
// and a client that follows a job calls several times a second.
type userCache struct {
	mu      sync.Mutex
	known   map[string]account.Account
	expires time.Time
}

func (u *userCache) lookup(ctx context.Context, name string) (account.Account, error) {
	const keep = 30 * time.Second
	u.mu.Lock()
	if time.Now().After(u.expires) {
		u.known = map[string]account.Account{}
		u.expires = time.Now().Add(keep)
	}
	found, ok := u.known[name]
	u.mu.Unlock()
	if ok {
		return found, nil
	}
	found, err := account.Lookup(ctx, name)
	if err == nil {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.known[name] = found
	}
	return found, err
}
