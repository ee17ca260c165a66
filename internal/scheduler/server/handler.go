package server

import (
	"errors"
	"maps"
	"net/http"

	"github.com/hotbay/hotbay/executor/account"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store"
)

// call is a request whose caller is known.
type call struct {
	*http.Request
	w      http.ResponseWriter
	caller account.Account
}

// routes are handlers by their patterns.
type routes map[string]func(call) error

func (s *Server) routes() routes {
	all := routes{
		"POST /v1/tokens":        s.postToken,
		"POST /v1/tokens/revoke": s.postRevoke,
		"GET /v1/tokens":         s.getTokens,
	}
	maps.Copy(all, s.jobRoutes())
	maps.Copy(all, s.hostRoutes())
	maps.Copy(all, s.storageRoutes())
	maps.Copy(all, s.webRoutes())
	return all
}

func (s *Server) handler() http.Handler {
	all := s.routes()
	all["/"] = func(c call) error {
		return refuse(http.StatusNotFound, "there is no %.20s %.80s", c.Method, c.URL.Path)
	}
	mux := http.NewServeMux()
	for pattern, handle := range all {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			caller, err := s.authenticate(r)
			if err == nil {
				err = handle(call{r, w, caller})
			}
			if err == nil {
				return
			}
			status := statusOf(err)
			if errors.As(err, new(store.FullError)) {
				status = http.StatusInsufficientStorage
			}
			if status == http.StatusInternalServerError {
				s.Log.Error("a request has failed", "request", r.Pattern, "error", err)
			}
			reply(w, status, jobs.Refusal{Message: err.Error()})
		})
	}
	return mux
}
