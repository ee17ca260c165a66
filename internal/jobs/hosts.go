package jobs

import (
	"context"
	"encoding/json"
	"net/url"

	"github.com/hotbay/hotbay/internal/hostapi"
)

// Host returns one of the scheduler's agents, by its id or its hostname. Its methods are for
// admins and that host's owners.
func (c *Client) Host(agent string) hostapi.Host { return remoteHost{c, agentPath(agent)} }

func agentPath(agent string) string { return "/v1/agents/" + url.PathEscape(agent) }

type remoteHost struct {
	client *Client
	path   string
}

func (h remoteHost) devicePath(device, action string) string {
	return h.path + "/devices/" + url.PathEscape(device) + "/" + action
}

func (h remoteHost) Cordon(ctx context.Context, device string, how hostapi.Cordon) (hostapi.Cordoned, error) {
	return postTo[hostapi.Cordoned](ctx, h.client, h.devicePath(device, "cordon"), how)
}

func (h remoteHost) Uncordon(ctx context.Context, device string) error {
	_, err := h.client.do(ctx, h.devicePath(device, "uncordon"), []byte{})
	return err
}

func (h remoteHost) History(ctx context.Context, device string) (hostapi.History, error) {
	return answerOf[hostapi.History](h.client.do(ctx, h.devicePath(device, "history"), nil))
}

func (h remoteHost) Reserve(ctx context.Context, request hostapi.Reserve) (hostapi.Reserved, error) {
	return postTo[hostapi.Reserved](ctx, h.client, h.path+"/reservations", request)
}

func (h remoteHost) Unreserve(ctx context.Context, id string) error {
	_, err := h.client.do(ctx, h.path+"/reservations/"+url.PathEscape(id)+"/cancel", []byte{})
	return err
}

func (h remoteHost) Reservations(ctx context.Context) (hostapi.Reservations, error) {
	return answerOf[hostapi.Reservations](h.client.do(ctx, h.path+"/reservations", nil))
}

func (h remoteHost) Reclaim(ctx context.Context, request hostapi.Reclaim) (hostapi.Reclaiming, error) {
	return postTo[hostapi.Reclaiming](ctx, h.client, h.path+"/reclaims", request)
}

func postTo[Answer, Body any](ctx context.Context, c *Client, path string, body Body) (answer Answer, _ error) {
	data, err := json.Marshal(body)
	if err != nil {
		return answer, err
	}
	return answerOf[Answer](c.do(ctx, path, data))
}

func answerOf[Answer any](data []byte, err error) (answer Answer, _ error) {
	if err == nil {
		err = json.Unmarshal(data, &answer)
	}
	return answer, err
}
