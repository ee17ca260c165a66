package server

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/admission"
)

// routes are handlers by their patterns.
type routes map[string]func(call) error

func (s *Server) access() access {
	return access{policy: s.Policy, tokens: s.Tokens, allowRoot: s.AllowRoot, users: &s.users}
}

// routes gives each group the parts that it needs.
func (s *Server) routes() routes {
	access := s.access()
	hosts := hosts{queue: s.Queue, gateway: s.Gateway, streams: &s.streams}
	files := fileRoutes{store: s.Files, hasStreams: s.Gateway != nil, access: access, streams: &s.streams}
	all := routes{}
	for _, group := range []routes{
		jobRoutes{queue: s.Queue, mesos: s.Mesos, files: files, access: access}.routes(),
		files.routes(),
		streamRoutes{queue: s.Queue, gateway: s.Gateway, streams: &s.streams}.routes(),
		hosts.routes(),
		adminRoutes{hosts: hosts, access: access, log: s.Log}.routes(),
		powerRoutes{hosts: hosts, access: access, log: s.Log}.routes(),
		topRoutes{hosts}.routes(),
		nodeRoutes{queue: s.Queue, nodes: s.Nodes, access: access, log: s.Log}.routes(),
		storageRoutes{s.Queue}.routes(),
		tokenRoutes{store: s.Tokens, url: s.URL, log: s.Log}.routes(),
		webRoutes{s.Logins}.routes(),
	} {
		maps.Copy(all, group)
	}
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
			if status == http.StatusInternalServerError {
				s.Log.Error("a request has failed", "request", r.Pattern, "error", err)
			}
			_ = reply(call{w: w}, status, jobs.Refusal{Message: err.Error()})
		})
	}
	return mux
}

// serve finds out who calls, and handles the request within that user's limits.
func (s *Server) serve(w http.ResponseWriter, r *http.Request, handle func(call) error) error {
	caller, err := s.access().authenticate(r)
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

// guard bounds the connections of all the HTTP servers that it is given, together.
func (s *Server) guard(server *http.Server) { s.gate.Guard(server, sourceOf, s.Log) }

// sourceOf is the uid on a socket, and else the address.
func sourceOf(ctx context.Context, conn net.Conn) string {
	if uid, local := ctx.Value(peerKey{}).(int); local {
		return fmt.Sprint("uid ", uid)
	}
	return admission.ByAddress(ctx, conn)
}
