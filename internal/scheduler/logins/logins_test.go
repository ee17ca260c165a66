package logins

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
)

func open(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func begin(t *testing.T, s *Store, user string) string {
	t.Helper()
	secret, err := s.Begin(Login{User: user})
	if err != nil {
		t.Fatal(err)
	}
	return secret
}

func wantUser(t *testing.T, what string, use func(string) (Login, bool), secret, want string) {
	t.Helper()
	if login, valid := use(secret); login.User != want || valid != (want != "") {
		t.Errorf("%s: got %+v and %t, want %q", what, login, valid, want)
	}
}

func TestALinkWorksOnceAndNotForLong(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := open(t, filepath.Join(t.TempDir(), "logins"))
		code := func() string { return strings.TrimPrefix(s.NewLink(Login{User: "ann"}).URL, "/login?code=") }
		first, second := code(), code()
		wantUser(t, "as a session", s.Use, first, "")
		wantUser(t, "its first use", s.UseLink, first, "ann")
		wantUser(t, "its second use", s.UseLink, first, "")
		time.Sleep(LinkLife)
		wantUser(t, "a late one", s.UseLink, second, "")
	})
}

func TestASessionOutlivesARestartWhileItIsUsed(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "logins")
		s := open(t, path)
		used, idle := begin(t, s, "ann"), begin(t, s, "ann")
		for range 3 {
			time.Sleep(SessionLife / 2)
			wantUser(t, "one in use", open(t, path).Use, used, "ann")
		}
		s = open(t, path)
		wantUser(t, "an idle one", s.Use, idle, "")
		if data, _ := os.ReadFile(path); strings.Contains(string(data), used) {
			t.Error("the file has the secret")
		}
		if err := s.End(used); err != nil {
			t.Fatal(err)
		}
		wantUser(t, "an ended one", open(t, path).Use, used, "")
	})
}

func TestAUserLosesOnlyTheirOwnSessions(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := open(t, filepath.Join(t.TempDir(), "logins"))
		bobs, oldest := begin(t, s, "bob"), begin(t, s, "ann")
		var newest string
		for range maxEach {
			time.Sleep(time.Second)
			newest = begin(t, s, "ann")
		}
		wantUser(t, "the oldest", s.Use, oldest, "")
		wantUser(t, "the newest", s.Use, newest, "ann")
		if err := s.EndAll("ann"); err != nil {
			t.Fatal(err)
		}
		wantUser(t, "the newest, after a logout", s.Use, newest, "")
		wantUser(t, "another's", s.Use, bobs, "bob")
	})
}
