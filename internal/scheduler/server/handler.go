package server

import (
	"errors"
	"maps"
	"net/http"

	"github.com/hotbay/hotbay/executor/account"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/admission"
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

// lists are the routes whose answers grow with the queue or the cluster. A user's requests for them take turns.
var lists = map[string]bool{"GET /v1/jobs": true, "GET /v1/agents": true, "GET /v1/nodes": true, "GET /v1/usage": true, "GET /v1/backup": true}

func (s *Server) handler() http.Handler {
	all := s.routes()
	all["/"] = func(c call) error {
		return refuse(http.StatusNotFound, "there is no %.20s %.80s", c.Method, c.URL.Path)
	}
	mux := http.NewServeMux()
	for pattern, handle := range all {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			err := s.serve(w, r, handle)
			if err == nil {
				return
			}
			status := statusOf(err)
			switch {
			case errors.As(err, new(store.FullError)):
				status = http.StatusInsufficientStorage
			case errors.As(err, new(admission.LimitError)):
				status = http.StatusTooManyRequests
			case status == http.StatusInternalServerError:
				s.Log.Error("a request has failed", "request", r.Pattern, "error", err)
			}
			reply(w, status, jobs.Refusal{Message: err.Error()})
		})
	}
	return mux
}

// serve finds out who calls, and handles the request within that user's limits.
func (s *Server) serve(w http.ResponseWriter, r *http.Request, handle func(call) error) error {
	caller, err := s.authenticate(r)
	if err != nil {
		return err
	}
	ticket, err := s.gate.Admit(r.Context(), caller.Name)
	if err != nil {
		return err
	}
	defer ticket.Release()
	if !lists[r.Pattern] {
		w = ticket.Budget(w)
	} else if err := ticket.AwaitTurn(r.Context()); err != nil {
		return err
	}
	return handle(call{r, w, caller})
}
