package server

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/hotbay/hotbay/internal/jobs"
)

func (s *Server) storageRoutes() routes {
	return routes{
		"GET /v1/usage":  s.getUsage,
		"GET /v1/backup": s.getBackup,
	}
}

func (s *Server) getUsage(c call) error {
	query, err := jobs.ParseUsageQuery(c.URL.Query())
	if err != nil {
		return invalid(err)
	}
	reply(c.w, http.StatusOK, s.Queue.Usage(query))
	return nil
}

// getBackup is not for admins, since the file has every user's commands and environment.
func (s *Server) getBackup(c call) error {
	if c.checkOperator() != nil {
		return refuse(http.StatusForbidden, "only root, or the scheduler's own user, makes a backup, and only on the scheduler's socket: try sudo on its host")
	}
	backup, err := s.Queue.Backup()
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/octet-stream")
	c.w.Header().Set("Content-Length", strconv.Itoa(len(backup)))
	for part := range slices.Chunk(backup, 1<<20) {
		c.extendDeadlines()
		if _, err := c.w.Write(part); err != nil {
			break // the caller has hung up
		}
	}
	return nil
}
