package server

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/logins"
	"github.com/hotbay/hotbay/internal/scheduler/tokens"
)

func TestAWebLinkIsTiedToTheTokenThatAskedForIt(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, "")
	me, err := user.Current()
	must(t, err)
	s.Tokens, err = tokens.Open(filepath.Join(dir, "tokens.json"))
	must(t, err)
	s.Logins, err = logins.Open(filepath.Join(dir, "logins.json"))
	must(t, err)
	token, err := s.Tokens.Issue(me.Username, "laptop")
	must(t, err)

	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/v1/web/links", nil)
	r.Header.Set("Authorization", "Bearer "+token.Secret)
	s.handler().ServeHTTP(w, r)
	var link jobs.WebLink
	must(t, json.Unmarshal(w.Body.Bytes(), &link))
	login, _ := s.Logins.UseLink(strings.TrimPrefix(link.URL, "/login?code="))
	if want := (logins.Login{User: me.Username, Token: logins.SumOf(token.Secret)}); login != want {
		t.Errorf("got %+v", login)
	}

	if _, err := s.InProcess().Client(me.Username).Tokens(t.Context()); jobs.StatusOf(err) != http.StatusForbidden {
		t.Errorf("the page may manage tokens: %v", err)
	}
}
