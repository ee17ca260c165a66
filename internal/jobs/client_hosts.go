package jobs

import (
	"context"
	"net/url"
	"strconv"

	"github.com/hotbay/hotbay/internal/hostapi"
)

// Cluster returns the agents and their devices.
func (c *Client) Cluster(ctx context.Context) (Cluster, error) {
	return decode[Cluster](c.do(ctx, "/v1/agents", nil))
}

// Nodes returns a summary of each agent.
func (c *Client) Nodes(ctx context.Context) (Nodes, error) {
	return decode[Nodes](c.do(ctx, "/v1/nodes", nil))
}

// Drain returns once it is on disk that the agent's host gets no new job.
func (c *Client) Drain(ctx context.Context, agent, reason string) (Node, error) {
	return decode[Node](post(ctx, c.transport, agentPath(agent)+"/drain", DrainRequest{Reason: reason}))
}

// Undrain lets the agent's host take jobs again.
func (c *Client) Undrain(ctx context.Context, agent string) error {
	_, err := c.do(ctx, agentPath(agent)+"/undrain", []byte{})
	return err
}

// Top measures the running jobs, which takes half a second.
func (c *Client) Top(ctx context.Context, filter TopFilter) (Top, error) {
	query := url.Values{"user": {filter.User}, "agent": {filter.Agent}}
	if filter.Job != 0 {
		query.Set("job", strconv.FormatUint(uint64(filter.Job), 10))
	}
	return decode[Top](c.do(ctx, "/v1/top?"+query.Encode(), nil))
}

// Figures returns those of all an agent's devices.
func (c *Client) Figures(ctx context.Context, agent string) (HostFigures, error) {
	return decode[HostFigures](c.do(ctx, agentPath(agent)+"/figures", nil))
}

// Power returns when the device has been switched.
func (c *Client) Power(ctx context.Context, request PowerRequest) error {
	_, err := post(ctx, c.transport, "/v1/power", request)
	return err
}

// Host returns one of the scheduler's agents, by its id or its hostname. Its methods are for
// admins and that host's owners.
func (c *Client) Host(agent string) hostapi.Host { return remoteHost{c.transport, agentPath(agent)} }

func agentPath(agent string) string { return "/v1/agents/" + url.PathEscape(agent) }

type remoteHost struct {
	transport *transport
	path      string
}

func (h remoteHost) devicePath(device, action string) string {
	return h.path + "/devices/" + url.PathEscape(device) + "/" + action
}

func (h remoteHost) Cordon(ctx context.Context, device string, how hostapi.Cordon) (hostapi.Cordoned, error) {
	return decode[hostapi.Cordoned](post(ctx, h.transport, h.devicePath(device, "cordon"), how))
}

func (h remoteHost) Uncordon(ctx context.Context, device string) error {
	_, err := h.transport.do(ctx, h.devicePath(device, "uncordon"), []byte{})
	return err
}

func (h remoteHost) History(ctx context.Context, device string) (hostapi.History, error) {
	return decode[hostapi.History](h.transport.do(ctx, h.devicePath(device, "history"), nil))
}

func (h remoteHost) Reserve(ctx context.Context, request hostapi.Reserve) (hostapi.Reserved, error) {
	return decode[hostapi.Reserved](post(ctx, h.transport, h.path+"/reservations", request))
}

func (h remoteHost) Unreserve(ctx context.Context, id string) error {
	_, err := h.transport.do(ctx, h.path+"/reservations/"+url.PathEscape(id)+"/cancel", []byte{})
	return err
}

func (h remoteHost) Reservations(ctx context.Context) (hostapi.Reservations, error) {
	return decode[hostapi.Reservations](h.transport.do(ctx, h.path+"/reservations", nil))
}

func (h remoteHost) Reclaim(ctx context.Context, request hostapi.Reclaim) (hostapi.Reclaiming, error) {
	return decode[hostapi.Reclaiming](post(ctx, h.transport, h.path+"/reclaims", request))
}
