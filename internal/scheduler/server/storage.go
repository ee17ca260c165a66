package server

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/queue"
)

// storageRoutes read queue.db.
type storageRoutes struct {
	queue *queue.Queue
}

func (r storageRoutes) routes() routes {
	return routes{
		"GET /v1/usage":  r.getUsage,
		"GET /v1/backup": r.getBackup,
	}
}

func (r storageRoutes) getUsage(c call) error {
	query, err := jobs.ParseUsageQuery(c.URL.Query())
	if err != nil {
		return invalid(err)
	}
	return reply(c, http.StatusOK, r.queue.Usage(query))
}

// getBackup is not for admins, since the file has every user's commands and environment.
func (r storageRoutes) getBackup(c call) error {
	if c.checkOperator() != nil {
		return refuse(http.StatusForbidden, "only root, or the scheduler's own user, makes a backup, and only on the scheduler's socket: try sudo on its host")
	}
	backup, err := r.queue.Backup()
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
