package server

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/nodes"
	"github.com/hotbay/hotbay/internal/scheduler/queue"
)

// nodeRoutes list and drain nodes.
type nodeRoutes struct {
	queue  *queue.Queue
	nodes  *nodes.Nodes
	access access
	log    *slog.Logger
}

func (r nodeRoutes) routes() routes {
	return routes{
		"GET /v1/nodes":                   r.getNodes,
		"POST /v1/agents/{agent}/drain":   r.postDrain,
		"POST /v1/agents/{agent}/undrain": r.postUndrain,
	}
}

func (r nodeRoutes) getNodes(c call) error {
	return reply(c, http.StatusOK, r.listNodes(c))
}

func (r nodeRoutes) listNodes(c call) jobs.Nodes {
	return r.nodes.List(c.Context(), r.queue.Agents(), r.queue.JobsByHost())
}

func (r nodeRoutes) postDrain(c call) error {
	var request jobs.DrainRequest
	if !r.access.mayAdminister(c) {
		return refuse(http.StatusForbidden, "only an admin may drain a node")
	} else if err := decodeOptional(c, &request); err != nil {
		return err
	} else if len(request.Reason) > nodes.MaxReason {
		return refuse(http.StatusBadRequest, "the reason has %d bytes, and the limit is %d", len(request.Reason), nodes.MaxReason)
	}
	node, err := r.findNode(c)
	if err != nil {
		return err
	}
	err = r.nodes.Drains.Add(node.Hostname, jobs.Drain{By: c.caller.Name, Reason: request.Reason, Since: time.Now().Truncate(time.Second)})
	if errors.Is(err, nodes.ErrTooMany) {
		return refuse(http.StatusConflict, "%v", err)
	} else if err != nil {
		return err
	}
	r.log.Info("a node is drained", "node", node.Hostname, "user", c.caller.Name, "reason", request.Reason)
	r.awaitDrain(c.Context(), node.Hostname, true)
	if node, err = r.findNode(c); err != nil {
		return err
	}
	return reply(c, http.StatusOK, node)
}

func (r nodeRoutes) postUndrain(c call) error {
	if !r.access.mayAdminister(c) {
		return refuse(http.StatusForbidden, "only an admin may undrain a node")
	}
	node, err := r.findNode(c)
	if err != nil {
		return err
	}
	if err := r.nodes.Drains.Remove(node.Hostname); errors.Is(err, nodes.ErrNotDrained) {
		return refuse(http.StatusConflict, "%s is not drained in this scheduler; its state is %s", node.Hostname, node.State)
	} else if err != nil {
		return err
	}
	r.log.Info("a node is undrained", "node", node.Hostname, "user", c.caller.Name)
	r.awaitDrain(c.Context(), node.Hostname, false)
	return replyEmpty(c, nil)
}

// findNode takes the one that the path names. Its Jobs count those of all agents on its host.
func (r nodeRoutes) findNode(c call) (jobs.Node, error) {
	name, list := c.PathValue("agent"), r.listNodes(c).Nodes
	i := slices.IndexFunc(list, func(n jobs.Node) bool { return n.ID == name || n.Hostname == name })
	if i < 0 {
		return jobs.Node{}, refuse(http.StatusNotFound, "there is no node %.80q: see hotbay nodes", name)
	}
	node := list[i]
	for j, other := range list {
		if j != i && other.Hostname == node.Hostname {
			node.Jobs += other.Jobs
		}
	}
	return node, nil
}

// awaitDrain lets the caller's next request see the change.
func (r nodeRoutes) awaitDrain(ctx context.Context, hostname string, drained bool) {
	awaitCondition(ctx, func() bool {
		return !slices.ContainsFunc(r.queue.Agents(), func(a framework.Agent) bool { return a.Hostname == hostname && a.Drained != drained })
	})
}
