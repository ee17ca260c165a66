package server

import (
	"context"
	"fmt"
	"net"
	"net/http"

	"github.com/hotbay/hotbay/internal/scheduler/admission"
)

// Guard bounds the connections of an HTTP server, together with those of the API.
// Call it once the server has its Handler.
func (s *Server) Guard(server *http.Server) { s.gate.Guard(server, sourceOf, s.Log) }

// Admit counts a request against its user, for a handler other than the API's. It fails if
// the user has too many.
func (s *Server) Admit(ctx context.Context, user string) (release func(), _ error) {
	ticket, err := s.gate.Admit(ctx, user)
	if err != nil {
		return nil, err
	}
	return ticket.Release, nil
}

// sourceOf is the uid on a socket, and else the address.
func sourceOf(ctx context.Context, conn net.Conn) string {
	if uid, local := ctx.Value(peerKey{}).(int); local {
		return fmt.Sprint("uid ", uid)
	}
	return admission.ByAddress(ctx, conn)
}
