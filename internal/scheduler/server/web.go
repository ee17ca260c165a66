package server

import (
	"encoding/json"
	"net/http"

	"github.com/hotbay/hotbay/internal/scheduler/logins"
)

var errNoWeb = refuse(http.StatusNotImplemented, "this scheduler serves no web page: start it with --web HOST:PORT")

func (s *Server) webRoutes() routes {
	return routes{
		"POST /v1/web/links":  s.postWebLink,
		"POST /v1/web/logout": s.postWebLogout,
	}
}

// postWebLink ties a link that is asked for with a token to that token, so that revoking one ends both.
func (s *Server) postWebLink(c call) error {
	if s.Logins == nil {
		return errNoWeb
	}
	login := logins.Login{User: c.caller.Name}
	if _, local := c.Context().Value(peerKey{}).(int); !local {
		login.Token = bearer(c.Request)
	}
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(c.w).Encode(s.Logins.NewLink(login)) // the caller may have hung up
	return nil
}

func (s *Server) postWebLogout(c call) error {
	if s.Logins == nil {
		return errNoWeb
	}
	err := s.Logins.EndAll(c.caller.Name)
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}
