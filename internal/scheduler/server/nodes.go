package server

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/nodes"
)

func (s *Server) getNodes(c call) error {
	return replyJSON(c, http.StatusOK, s.listNodes(c))
}

func (s *Server) listNodes(c call) jobs.Nodes {
	return s.Nodes.List(c.Context(), s.Queue.Agents(), s.Queue.JobsByHost())
}

func (s *Server) postDrain(c call) error {
	var request jobs.DrainRequest
	if !s.mayAdminister(c) {
		return refuse(http.StatusForbidden, "only an admin may drain a node")
	} else if err := decodeOptional(c, &request); err != nil {
		return err
	} else if len(request.Reason) > nodes.MaxReason {
		return refuse(http.StatusBadRequest, "the reason has %d bytes, and the limit is %d", len(request.Reason), nodes.MaxReason)
	}
	node, err := s.findNode(c)
	if err != nil {
		return err
	}
	err = s.Nodes.Drains.Add(node.Hostname, jobs.Drain{By: c.caller.Name, Reason: request.Reason, Since: time.Now().Truncate(time.Second)})
	if errors.Is(err, nodes.ErrTooMany) {
		return refuse(http.StatusConflict, "%v", err)
	} else if err != nil {
		return err
	}
	s.Log.Info("a node is drained", "node", node.Hostname, "user", c.caller.Name, "reason", request.Reason)
	s.awaitDrain(c.Context(), node.Hostname, true)
	if node, err = s.findNode(c); err != nil {
		return err
	}
	return replyJSON(c, http.StatusOK, node)
}

func (s *Server) postUndrain(c call) error {
	if !s.mayAdminister(c) {
		return refuse(http.StatusForbidden, "only an admin may undrain a node")
	}
	node, err := s.findNode(c)
	if err != nil {
		return err
	}
	if err := s.Nodes.Drains.Remove(node.Hostname); errors.Is(err, nodes.ErrNotDrained) {
		return refuse(http.StatusConflict, "%s is not drained in this scheduler; its state is %s", node.Hostname, node.State)
	} else if err != nil {
		return err
	}
	s.Log.Info("a node is undrained", "node", node.Hostname, "user", c.caller.Name)
	s.awaitDrain(c.Context(), node.Hostname, false)
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

// findNode takes the one that the path names. Its Jobs count those of all agents on its host.
func (s *Server) findNode(c call) (jobs.Node, error) {
	name, list := c.PathValue("agent"), s.listNodes(c).Nodes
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
func (s *Server) awaitDrain(ctx context.Context, hostname string, drained bool) {
	awaitCondition(ctx, func() bool {
		return !slices.ContainsFunc(s.Queue.Agents(), func(a framework.Agent) bool { return a.Hostname == hostname && a.Drained != drained })
	})
}
