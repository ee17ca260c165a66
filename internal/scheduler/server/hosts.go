package server

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/strictjson"
)

func (s *Server) hostRoutes() routes {
	return routes{
		"GET /v1/agents": s.getAgents,
		"POST /v1/power": s.postPower,
		"GET /v1/top":    s.getTop,
		"GET /v1/nodes":  s.getNodes,

		"POST /v1/agents/{agent}/drain":                             s.postDrain,
		"POST /v1/agents/{agent}/undrain":                           s.postUndrain,
		"GET /v1/agents/{agent}/figures":                            s.getFigures,
		"POST /v1/agents/{agent}/devices/{device}/cordon":           s.postCordon,
		"POST /v1/agents/{agent}/devices/{device}/uncordon":         s.postUncordon,
		"GET /v1/agents/{agent}/devices/{device}/history":           s.getHistory,
		"GET /v1/agents/{agent}/reservations":                       s.getReservations,
		"POST /v1/agents/{agent}/reservations":                      s.postReservation,
		"POST /v1/agents/{agent}/reservations/{reservation}/cancel": s.postUnreserve,
		"POST /v1/agents/{agent}/reclaims":                          s.postReclaim,
	}
}

func (s *Server) getAgents(c call) error { return replyJSON(c, http.StatusOK, s.cluster(c)) }

// cluster shares its lists with the reports, so they must not be modified.
func (s *Server) cluster(_ call) jobs.Cluster {
	cluster := jobs.Cluster{Agents: []jobs.Agent{}}
	for _, a := range s.Queue.Agents() {
		agent := jobs.Agent{
			ID: a.ID.Value, Hostname: a.Hostname, Unavailable: a.Problem, Features: a.Report.Features, Resources: a.Resources, Attributes: a.Attributes,
			Devices: a.Report.Devices, Missing: a.Report.Missing, Problems: a.Report.Problems, Slurm: a.Report.Slurm,
			Reservations: a.Report.Reservations, Borrowers: a.Report.Borrowers, Reclaims: a.Report.Reclaims,
		}
		if agent.Devices == nil {
			agent.Devices = []api.Device{}
		}
		cluster.Agents = append(cluster.Agents, agent)
	}
	return cluster
}

// findAgent takes an id, or a hostname that only one agent has.
func (s *Server) findAgent(name string) (found framework.Agent, _ error) {
	var ids []string
	for _, a := range s.Queue.Agents() {
		if a.ID.Value == name {
			return a, nil
		} else if a.Hostname == name {
			found, ids = a, append(ids, a.ID.Value)
		}
	}
	switch len(ids) {
	case 0:
		return found, refuse(http.StatusNotFound, "there is no agent %.80q: see hotbay nodes", name)
	case 1:
		return found, nil
	default:
		return found, refuse(http.StatusConflict, "several agents are on %s: name one of %.300s", name, strings.Join(ids, ", "))
	}
}

// mayAdminister includes the scheduler's own user, who is as good as root on every agent.
func (s *Server) mayAdminister(c call) bool { return s.isAdmin(c) || c.caller.UID == os.Geteuid() }

// name reads a part of the path that is the id or the name of something on a host.
func (c call) name(part string) (string, error) {
	name := c.PathValue(part)
	if !api.ValidID(name) {
		return "", refuse(http.StatusBadRequest, "%.80q cannot name a %s", name, part)
	}
	return name, nil
}

// decodeOptional leaves the document as it is where the body says nothing.
func decodeOptional[Document any](c call, document *Document) error {
	data, err := c.body()
	if err != nil || len(data) == 0 {
		return err
	}
	return invalid(strictjson.Decode(data, document))
}

// replyJSON always returns nil, as the last step of a handler.
func replyJSON[Document any](c call, status int, document Document) error {
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_ = json.NewEncoder(c.w).Encode(document) // the caller may have hung up
	return nil
}
