package server

import (
	"net/http"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
)

func (s *Server) hostRoutes() routes {
	return routes{
		"GET /v1/agents": s.getAgents,
		"POST /v1/power": s.postPower,
	}
}

func (s *Server) getAgents(c call) error {
	cluster := jobs.Cluster{Agents: []jobs.Agent{}}
	for _, a := range s.Queue.Agents() {
		cluster.Agents = append(cluster.Agents, jobs.Agent{
			ID: a.ID.Value, Hostname: a.Hostname, Unavailable: a.Problem, Features: a.Report.Features, Resources: a.Resources, Attributes: a.Attributes,
			Devices: append([]api.Device{}, a.Report.Devices...), Missing: a.Report.Missing,
			Problems: a.Report.Problems, Slurm: a.Report.Slurm, Reservations: a.Report.Reservations,
		})
	}
	reply(c.w, http.StatusOK, cluster)
	return nil
}
