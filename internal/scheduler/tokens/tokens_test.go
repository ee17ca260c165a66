package tokens

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func open(t *testing.T, text string) (*Store, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tokens.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Open(path)
}

func TestVersion1OpensAndANewTokenReplacesItsNamesake(t *testing.T) {
	s, err := open(t, `{"version":1,"tokens":[{"user":"alice","name":"ci","issued":"2026-12-31T10:00:00Z",
		"sha256":"9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"}]}`)
	if err != nil || s.UserOf("test") != "alice" || s.UserOf("") != "" || s.List()[0].Issued.Year() != 2026 {
		t.Fatalf("got %+v, %v", s, err)
	}
	token, err := s.Issue("alice", "ci")
	if err != nil {
		t.Fatal(err)
	}
	if s, err = Open(s.path); err != nil || s.UserOf("test") != "" || s.UserOf(token.Secret) != "alice" || s.List()[0].Secret != "" {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestWhatCannotBeReadIsNotTakenForEmpty(t *testing.T) {
	for _, text := range []string{"", "{", `{"version":2}`} {
		if _, err := open(t, text); err == nil || !strings.Contains(err.Error(), "damaged, or from a later release") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}
