package server

import (
	"net/http"

	"github.com/hotbay/hotbay/internal/scheduler/logins"
)

var errNoWeb = refuse(http.StatusNotImplemented, "this scheduler serves no web page: start it with --web HOST:PORT")

// webRoutes begin and end logins to the web page.
type webRoutes struct {
	// logins is nil if there is no page.
	logins *logins.Store
}

func (r webRoutes) routes() routes {
	return routes{
		"POST /v1/web/links":  r.postWebLink,
		"POST /v1/web/logout": r.postWebLogout,
	}
}

// postWebLink ties a link that is asked for with a token to that token, so that revoking one ends both.
func (r webRoutes) postWebLink(c call) error {
	if r.logins == nil {
		return errNoWeb
	}
	login := logins.Login{User: c.caller.Name}
	if _, local := c.Context().Value(peerKey{}).(int); !local {
		login.Token = bearer(c.Request)
	}
	return reply(c, http.StatusCreated, r.logins.NewLink(login))
}

func (r webRoutes) postWebLogout(c call) error {
	if r.logins == nil {
		return errNoWeb
	}
	return replyEmpty(c, r.logins.EndAll(c.caller.Name))
}
