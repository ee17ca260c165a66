package web

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/tcppeer"
	"github.com/hotbay/hotbay/internal/scheduler/logins"
)

// cookieLife is the longest that browsers allow, in seconds. It is the session that expires.
const cookieLife = 400 * 24 * 60 * 60

var errLoggedOut = refuse(http.StatusUnauthorized, "you are not logged in")

// cookieFor has the port in its name, since all the schedulers on a host share a browser's cookies.
func cookieFor(address string) http.Cookie {
	cookie := http.Cookie{Name: "hotbay", Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if own, err := url.Parse(address); err == nil {
		cookie.Name += own.Port()
		cookie.Secure = own.Scheme == "https"
	}
	if cookie.Secure {
		cookie.Name = "__Host-" + cookie.Name
	}
	return cookie
}

func (s *Site) setCookie(w http.ResponseWriter, secret string, seconds int) {
	cookie := s.cookie
	cookie.Value, cookie.MaxAge = secret, seconds
	http.SetCookie(w, &cookie)
}

func (s *Site) session(r *http.Request) string {
	cookie, err := r.Cookie(s.cookie.Name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// browserUID is "" unless the request comes from this host.
func browserUID(r *http.Request) string {
	local, onTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	remote, err := netip.ParseAddrPort(r.RemoteAddr)
	if !onTCP || err != nil {
		return ""
	}
	uid, known := tcppeer.UID(local.AddrPort(), remote)
	if !known {
		return ""
	}
	return strconv.Itoa(uid)
}

// currentLogin takes a session of this host only from the uid that has begun it. A browser sends
// its cookie to every port of a host, so another user's server may have seen that.
func (s *Site) currentLogin(r *http.Request) (_ logins.Login, valid bool) {
	login, valid := s.Logins.Use(s.session(r))
	return login, valid && (login.BrowserUID == "" || login.BrowserUID == browserUID(r))
}

// identify fails once the session has ended, its token has been revoked, or its user has gone.
func (s *Site) identify(r *http.Request) (logins.Identity, error) {
	login, valid := s.currentLogin(r)
	if !valid {
		return logins.Identity{}, errLoggedOut
	}
	return s.identifyLogin(r.Context(), login)
}

// identifyLogin also fails if the policy has given the login's token to another user.
func (s *Site) identifyLogin(ctx context.Context, login logins.Login) (logins.Identity, error) {
	if login.Token == "" {
		return s.Scheduler.Identify(ctx, login.User)
	}
	user := s.Scheduler.UserOfToken(login.Token)
	if user == "" {
		return logins.Identity{}, errLoggedOut
	}
	who, err := s.Scheduler.Identify(ctx, user)
	if err == nil && login.User != "" && login.User != who.User {
		return logins.Identity{}, errLoggedOut
	}
	return who, err
}

// loggedIn shows anyone else the login form, and nothing of the lab.
func (s *Site) loggedIn(serve func(http.ResponseWriter, visit)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		who, err := s.identify(r)
		switch {
		case err == nil:
			s.admit(w, visit{Request: r, Identity: who, scheduler: s.Scheduler, api: s.Scheduler.Client(who.User)}, serve)
		case jobs.StatusOf(err) == 0 || wantsJSON(r):
			s.serveError(w, r, logins.Identity{}, err)
		case wantsEvents(r):
			startEvents(w).send(loggedOutEvent, "")
		case r.Method == http.MethodGet:
			s.serveLogin(w, http.StatusUnauthorized, loginForm{Next: r.URL.RequestURI()})
		default:
			s.serveLogin(w, http.StatusUnauthorized, loginForm{Problem: "Nothing was done, since you are not logged in."})
		}
	}
}

func (s *Site) admit(w http.ResponseWriter, v visit, serve func(http.ResponseWriter, visit)) {
	release, err := s.Scheduler.Admit(v.Context(), v.User)
	if err != nil {
		s.serveError(w, v.Request, v.Identity, refuse(http.StatusTooManyRequests, "%v", err))
		return
	}
	defer release()
	serve(w, v)
}

type loginForm struct {
	// Code is a link's. The form posts it, so that a chat program's preview does not spend the link.
	Code string
	// Current is who is logged in already. The link then needs a click, or another site could swap the user.
	Current string
	Next    string
	Problem string
}

func (s *Site) serveLogin(w http.ResponseWriter, status int, form loginForm) {
	s.serveView(w, status, frame{}, view{template: "login", title: "Log in", data: form})
}

func (s *Site) getLogin(w http.ResponseWriter, r *http.Request) {
	who, _ := s.identify(r) // it is then nobody
	s.serveLogin(w, http.StatusOK, loginForm{Code: r.URL.Query().Get("code"), Current: who.User})
}

func (s *Site) postLogin(w http.ResponseWriter, r *http.Request) {
	form := loginForm{Next: r.PostFormValue("next")}
	login, err := s.loginOf(r)
	if err != nil {
		form.Problem = sentence(err.Error())
		s.serveLogin(w, statusOf(err), form)
		return
	}
	s.endSession(r)
	login.BrowserUID = browserUID(r)
	secret, err := s.Logins.Begin(login)
	if err != nil {
		s.Log.Warn("a web login will not outlive a restart", "user", login.User, "error", err)
	}
	s.Log.Info("a user has logged in to the web page", "user", login.User, "from", r.RemoteAddr)
	s.setCookie(w, secret, cookieLife)
	http.Redirect(w, r, ownPath(form.Next), http.StatusSeeOther)
}

// loginOf takes the form's link, or else its token.
func (s *Site) loginOf(r *http.Request) (logins.Login, error) {
	login := logins.Login{Token: logins.SumOf(strings.TrimSpace(r.PostFormValue("token")))}
	if code := r.PostFormValue("code"); code != "" {
		var valid bool
		if login, valid = s.Logins.UseLink(code); !valid {
			return login, refuse(http.StatusUnauthorized, "that link has been used, or has expired: run hotbay web for another")
		}
	}
	who, err := s.identifyLogin(r.Context(), login)
	if jobs.StatusOf(err) == http.StatusUnauthorized {
		return login, refuse(http.StatusUnauthorized, "that token is not valid, or has been revoked")
	}
	login.User = who.User
	return login, err
}

// endSession ends the one in the request's cookie, if there is one.
func (s *Site) endSession(r *http.Request) {
	if _, valid := s.currentLogin(r); !valid {
		return
	}
	if err := s.Logins.End(s.session(r)); err != nil {
		s.Log.Warn("a web logout could not be stored", "error", err)
	}
}

func (s *Site) postLogout(w http.ResponseWriter, r *http.Request) {
	s.endSession(r)
	s.setCookie(w, "", -1)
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
