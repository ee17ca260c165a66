// Package account looks up the user that a task runs as. A scheduler that vouches
// for its users should name them by the same rules.
package account

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/hotbay/hotbay/cgroup"
)

// ErrUnknown means that the host has no such user.
var ErrUnknown = errors.New("no such user on this host")

// Account is a user.
type Account struct {
	cgroup.User
	Name, Home string
}

// Lookup finds a user by name or uid. A static binary can read only
// /etc/passwd, so for users from LDAP and the like it asks the host's tools.
func Lookup(ctx context.Context, name string) (Account, error) {
	a, err := fromFiles(name)
	if err != nil {
		a, err = fromNameService(ctx, name)
	}
	if errors.Is(err, ErrUnknown) && name == strconv.Itoa(os.Geteuid()) {
		// Containers often run under a uid that has no entry.
		return Account{cgroup.User{UID: os.Geteuid(), GID: os.Getegid()}, name, "/"}, nil
	} else if err != nil {
		return Account{}, fmt.Errorf("user %.80q: %w", name, err)
	}
	return a, nil
}

func fromFiles(name string) (Account, error) {
	u, err := user.Lookup(name)
	if err != nil {
		if u, err = user.LookupId(name); err != nil {
			return Account{}, err
		}
	}
	groups, _ := u.GroupIds() // a host may have no /etc/group
	return build(u, groups)
}

func fromNameService(ctx context.Context, name string) (Account, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if name == "" || strings.ContainsRune(name, 0) {
		return Account{}, ErrUnknown
	}
	entry, err := exec.CommandContext(ctx, "getent", "passwd", "--", name).Output()
	const notFound = 2
	if exit := new(exec.ExitError); errors.Is(err, exec.ErrNotFound) || errors.As(err, &exit) && exit.ExitCode() == notFound {
		return Account{}, ErrUnknown
	} else if err != nil {
		return Account{}, fmt.Errorf("getent passwd: %w", err)
	}
	fields := strings.Split(string(entry), ":")
	if len(fields) != 7 {
		return Account{}, fmt.Errorf("getent passwd printed %.80q", entry)
	}
	groups, err := exec.CommandContext(ctx, "id", "-G", "--", fields[0]).Output()
	if err != nil {
		return Account{}, fmt.Errorf("id -G: %w", err)
	}
	return build(&user.User{Username: fields[0], Uid: fields[2], Gid: fields[3], HomeDir: fields[5]}, strings.Fields(string(groups)))
}

func build(u *user.User, groups []string) (Account, error) {
	var ids []int
	for _, text := range append([]string{u.Uid, u.Gid}, groups...) {
		// The largest id means "unchanged" to setresuid, which would leave root.
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil || id == 1<<32-1 {
			return Account{}, fmt.Errorf("%q is not a usable id", text)
		}
		ids = append(ids, int(id))
	}
	return Account{cgroup.User{UID: ids[0], GID: ids[1], Groups: ids[2:]}, u.Username, u.HomeDir}, nil
}

// LookupGroup returns a group's id. Like [Lookup], it asks the host's tools too.
func LookupGroup(ctx context.Context, name string) (int, error) {
	if group, err := user.LookupGroup(name); err == nil {
		return strconv.Atoi(group.Gid)
	}
	entry, _ := exec.CommandContext(ctx, "getent", "group", "--", name).Output() // it prints nothing if it fails
	if fields := strings.Split(string(entry), ":"); len(fields) == 4 {
		return strconv.Atoi(fields[2])
	}
	return 0, fmt.Errorf("group %.80q: no such group on this host", name)
}
