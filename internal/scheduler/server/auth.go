package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/executor/account"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/logins"
	"github.com/hotbay/hotbay/internal/scheduler/tokens"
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

// access finds out who calls, and what the policy lets them do.
type access struct {
	policy    func() config.Policy
	tokens    *tokens.Store
	allowRoot bool
	users     *userCache
}

// userOfToken takes the sum of a token. It is "" unless the policy or the store has that token now.
func (a access) userOfToken(sum jobs.Sum) string {
	raw, err := hex.DecodeString(string(sum))
	if err != nil || len(raw) != sha256.Size {
		return ""
	}
	return cmp.Or(a.policy().Tokens[[sha256.Size]byte(raw)], a.tokens.UserOfSum(sum))
}

// authenticate goes by the kernel's word on a socket, by the web page's in this process, and else by the token.
func (a access) authenticate(r *http.Request) (account.Account, error) {
	uid, local := r.Context().Value(peerKey{}).(int)
	name, inProcess := r.Context().Value(userKey{}).(string)
	switch {
	case local:
		name = strconv.Itoa(uid)
	case !inProcess:
		if name = a.userOfToken(bearer(r)); name == "" {
			return account.Account{}, refuse(http.StatusUnauthorized, "this address needs a valid token, in $HOTBAY_TOKEN or as a Bearer; if yours was revoked, get another and run hotbay login")
		}
	}
	caller, err := a.users.lookup(r.Context(), name)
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
func (a access) authorize(c call, request jobs.Request) error {
	switch {
	case request.User != "" && request.User != c.caller.Name:
		return refuse(http.StatusForbidden, "you are %s, and cannot run a job as %.80q", c.caller.Name, request.User)
	case c.caller.UID == 0 && !a.allowRoot:
		return refuse(http.StatusForbidden, "jobs do not run as root: submit as another user, or give the scheduler --allow-root")
	case request.Project != "" && !c.isAmong(a.policy().Projects[request.Project].Members):
		return refuse(http.StatusForbidden, "the scheduler's policy does not list %s in a project %.80q", c.caller.Name, request.Project)
	default:
		return nil
	}
}

func (a access) isAdmin(c call) bool { return c.caller.UID == 0 || c.isAmong(a.policy().Admins) }

// mayAdminister includes the scheduler's own user, who is as good as root on every agent.
func (a access) mayAdminister(c call) bool { return a.isAdmin(c) || c.caller.UID == os.Geteuid() }

// checkOperator leaves out the policy's admins, since whoever makes a token can act as its user.
func (c call) checkOperator() error {
	if uid, local := c.Context().Value(peerKey{}).(int); !local || uid != 0 && uid != os.Geteuid() {
		return refuse(http.StatusForbidden, "only root, or the scheduler's own user, manages tokens, and only on the scheduler's socket: try sudo on its host")
	}
	return nil
}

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
