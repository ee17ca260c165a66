package web

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/logins"
)

// handler answers a visit, or else returns the error to show.
type handler func(http.ResponseWriter, visit) error

// loggedIn shows anyone else the login form, and nothing of the lab.
func (s *Site) loggedIn(serve handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		who, err := s.sessions.identify(r)
		switch {
		case err == nil:
			s.admit(w, visit{Request: r, Identity: who, scheduler: s.Scheduler, api: s.Scheduler.Client(who.User)}, serve)
		case jobs.StatusOf(err) == 0 || wantsJSON(r):
			s.serveError(w, r, logins.Identity{}, err)
		case wantsEvents(r):
			startEvents(w).send(loggedOutEvent, "")
		case r.Method == http.MethodGet:
			serveLogin(w, http.StatusUnauthorized, loginForm{Next: r.URL.RequestURI()})
		default:
			serveLogin(w, http.StatusUnauthorized, loginForm{Problem: "Nothing was done, since you are not logged in."})
		}
	}
}

func (s *Site) admit(w http.ResponseWriter, v visit, serve handler) {
	release, err := s.Scheduler.Admit(v.Context(), v.User)
	if err != nil {
		s.serveError(w, v.Request, v.Identity, refuse(http.StatusTooManyRequests, "%v", err))
		return
	}
	defer release()
	if err := serve(w, v); err != nil {
		s.serveError(w, v.Request, v.Identity, err)
	}
}

type loginForm struct {
	// Code is a link's. The form posts it, so that a chat program's preview does not spend the link.
	Code string
	// Current is who is logged in already. The link then needs a click, or another site could swap the user.
	Current string
	Next    string
	Problem string
}

func serveLogin(w http.ResponseWriter, status int, form loginForm) {
	serveView(w, status, frame{}, view{template: "login", title: "Log in", data: form})
}

func (s *Site) getLogin(w http.ResponseWriter, r *http.Request) {
	who, _ := s.sessions.identify(r) // it is then nobody
	serveLogin(w, http.StatusOK, loginForm{Code: r.URL.Query().Get("code"), Current: who.User})
}

func (s *Site) postLogin(w http.ResponseWriter, r *http.Request) {
	form := loginForm{Next: r.PostFormValue("next")}
	login, err := s.sessions.loginOf(r)
	if err != nil {
		form.Problem = sentence(err.Error())
		serveLogin(w, statusOf(err), form)
		return
	}
	s.sessions.begin(w, r, login)
	http.Redirect(w, r, ownPath(form.Next), http.StatusSeeOther)
}

func (s *Site) postLogout(w http.ResponseWriter, r *http.Request) {
	s.sessions.end(r)
	s.sessions.setCookie(w, "", -1)
	http.Redirect(w, r, "/login", http.StatusSeeOther)
}

// ownPath keeps a redirect on this site.
func ownPath(target string) string {
	u, err := url.Parse(target)
	if err != nil || !strings.HasPrefix(u.Path, "/") || strings.HasPrefix(u.Path, "//") || strings.Contains(u.Path, `\`) {
		return "/"
	}
	return cmp.Or((&url.URL{Path: u.Path, RawPath: u.RawPath, RawQuery: u.RawQuery}).String(), "/")
}
