package web

import (
	"context"
	"log/slog"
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

// sessions ties browsers to users, with a cookie.
type sessions struct {
	scheduler Scheduler
	logins    *logins.Store
	log       *slog.Logger
	cookie    http.Cookie
}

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

func (s sessions) setCookie(w http.ResponseWriter, secret string, seconds int) {
	cookie := s.cookie
	cookie.Value, cookie.MaxAge = secret, seconds
	http.SetCookie(w, &cookie)
}

func (s sessions) secret(r *http.Request) string {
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
func (s sessions) currentLogin(r *http.Request) (_ logins.Login, valid bool) {
	login, valid := s.logins.Use(s.secret(r))
	return login, valid && (login.BrowserUID == "" || login.BrowserUID == browserUID(r))
}

// identify fails once the session has ended, its token has been revoked, or its user has gone.
func (s sessions) identify(r *http.Request) (logins.Identity, error) {
	login, valid := s.currentLogin(r)
	if !valid {
		return logins.Identity{}, errLoggedOut
	}
	return s.identifyLogin(r.Context(), login)
}

// identifyLogin also fails if the policy has given the login's token to another user.
func (s sessions) identifyLogin(ctx context.Context, login logins.Login) (logins.Identity, error) {
	if login.Token == "" {
		return s.scheduler.Identify(ctx, login.User)
	}
	user := s.scheduler.UserOfToken(login.Token)
	if user == "" {
		return logins.Identity{}, errLoggedOut
	}
	who, err := s.scheduler.Identify(ctx, user)
	if err == nil && login.User != "" && login.User != who.User {
		return logins.Identity{}, errLoggedOut
	}
	return who, err
}

// loginOf takes the form's link, or else its token.
func (s sessions) loginOf(r *http.Request) (logins.Login, error) {
	login := logins.Login{Token: logins.SumOf(strings.TrimSpace(r.PostFormValue("token")))}
	if code := r.PostFormValue("code"); code != "" {
		var valid bool
		if login, valid = s.logins.UseLink(code); !valid {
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

// begin takes the place of any session that the browser has.
func (s sessions) begin(w http.ResponseWriter, r *http.Request, login logins.Login) {
	s.end(r)
	login.BrowserUID = browserUID(r)
	secret, err := s.logins.Begin(login)
	if err != nil {
		s.log.Warn("a web login will not outlive a restart", "user", login.User, "error", err)
	}
	s.log.Info("a user has logged in to the web page", "user", login.User, "from", r.RemoteAddr)
	s.setCookie(w, secret, cookieLife)
}

// end ends the one in the request's cookie, if there is one.
func (s sessions) end(r *http.Request) {
	if _, valid := s.currentLogin(r); !valid {
		return
	}
	if err := s.logins.End(s.secret(r)); err != nil {
		s.log.Warn("a web logout could not be stored", "error", err)
	}
}
