package account

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/hotbay/hotbay/cgroup"
)

func TestLookupByNameOrUID(t *testing.T) {
	for _, name := range []string{"root", "0"} {
		if got, err := Lookup(t.Context(), name); err != nil || got.UID != 0 || got.Name != "root" {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	for _, name := range []string{"no-such-user", "", "--help", "3999999999"} {
		if got, err := Lookup(t.Context(), name); !errors.Is(err, ErrUnknown) {
			t.Errorf("%q: got %+v, %v", name, got, err)
		}
	}
}

func TestUsersOfANameServiceAreFound(t *testing.T) {
	tools := t.TempDir()
	for name, script := range map[string]string{
		"getent": `case $3 in ldap-user) echo 'ldap-user:*:5001:500::/home/l:/bin/sh';; minus-one) echo 'm:*:4294967295:1::/:';; *) exit 1;; esac`,
		"id":     "echo 500 7000",
	} {
		if err := os.WriteFile(filepath.Join(tools, name), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", tools)

	got, err := Lookup(t.Context(), "ldap-user")
	if diff := cmp.Diff(Account{cgroup.User{UID: 5001, GID: 500, Groups: []int{500, 7000}}, "ldap-user", "/home/l"}, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	// Neither a broken service nor a useless entry shows that there is no such user.
	for _, name := range []string{"service-is-down", "minus-one"} {
		if got, err := Lookup(t.Context(), name); err == nil || errors.Is(err, ErrUnknown) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}
