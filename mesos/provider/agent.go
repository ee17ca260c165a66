package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/internal/httpapi"
)

// ErrTooOld means that the agent is from before Mesos 1.8. Those go on listing a
// provider that has gone.
var ErrTooOld = errors.New("a resource provider needs Mesos 1.8 or later")

// operatorCall makes a call of the operator API that takes no arguments.
func operatorCall[T any](ctx context.Context, c *Client, call string) (T, error) {
	answer, err := httpapi.Fetch[T](ctx, c.http, httpapi.Request{Host: c.host, Path: "/api/v1", Body: fmt.Appendf(nil, `{"type":%q}`, call)})
	if err != nil {
		err = fmt.Errorf("send %s to %s: %w", call, c.host, err)
	}
	return answer, err
}

// Version asks for the agent's release, such as "1.11.0". It works with any.
func (c *Client) Version(ctx context.Context) (string, error) {
	version, err := c.http.Version(ctx, c.host)
	if err != nil {
		err = fmt.Errorf("the agent at %s: %w", c.host, err)
	}
	return version, err
}

// Flags asks for the agent's flags, defaults included, by their names less the dashes.
func (c *Client) Flags(ctx context.Context) (map[string]string, error) {
	answer, err := httpapi.Fetch[struct{ Flags map[string]string }](ctx, c.http, httpapi.Request{Host: c.host, Path: "/flags"})
	if err != nil {
		err = fmt.Errorf("the agent at %s: ask for its flags: %w", c.host, err)
	}
	return answer.Flags, err
}

// Agent describes the agent, whose Resources are those of its own flags.
func (c *Client) Agent(ctx context.Context) (mesos.AgentInfo, error) {
	if version, err := c.Version(ctx); err != nil {
		return mesos.AgentInfo{}, err
	} else if !httpapi.AtLeast(version, 1, 8) {
		return mesos.AgentInfo{}, fmt.Errorf("the agent at %s is Mesos %.40s, and %w", c.host, version, ErrTooOld)
	}
	answer, err := operatorCall[struct {
		GetAgent struct {
			Info mesos.AgentInfo `json:"agent_info"`
		} `json:"get_agent"`
	}](ctx, c, "GET_AGENT")
	return answer.GetAgent.Info, err
}

// Total is what the agent has from one provider. It is also empty for a caller
// who may not view providers.
func (c *Client) Total(ctx context.Context, id mesos.ID) (total []mesos.Resource, err error) {
	answer, err := operatorCall[struct {
		List struct {
			Providers []struct {
				Info  Info             `json:"resource_provider_info"`
				Total []mesos.Resource `json:"total_resources"`
			} `json:"resource_providers"`
		} `json:"get_resource_providers"`
	}](ctx, c, "GET_RESOURCE_PROVIDERS")
	for _, p := range answer.List.Providers {
		if p.Info.ID == id {
			total = p.Total
		}
	}
	return total, err
}

// Allocation is what one task or executor has of a provider's resources.
type Allocation struct {
	Resources []mesos.Resource `json:"resources"`
	// State is "" for an executor.
	State mesos.TaskState `json:"state"`
}

// Allocations lists those of every provider. It leaves out the frameworks,
// executors and tasks that the caller may not view.
func (c *Client) Allocations(ctx context.Context) (list []Allocation, err error) {
	answer, err := operatorCall[struct {
		State struct {
			Tasks struct {
				Pending  []Allocation `json:"pending_tasks"`
				Queued   []Allocation `json:"queued_tasks"`
				Launched []Allocation `json:"launched_tasks"`
			} `json:"get_tasks"`
			Executors struct {
				Executors []struct {
					Info Allocation `json:"executor_info"`
				}
			} `json:"get_executors"`
		} `json:"get_state"`
	}](ctx, c, "GET_STATE")
	all := slices.Concat(answer.State.Tasks.Pending, answer.State.Tasks.Queued, answer.State.Tasks.Launched)
	for _, e := range answer.State.Executors.Executors {
		all = append(all, e.Info)
	}
	for _, a := range all {
		if a.Resources = slices.DeleteFunc(a.Resources, func(r mesos.Resource) bool { return r.ProviderID.Value == "" }); len(a.Resources) > 0 {
			list = append(list, a)
		}
	}
	return list, err
}
