package server

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
)

// powerTimeout is less than a client waits for an answer.
const powerTimeout = 50 * time.Second

// powerRoutes switch devices on and off.
type powerRoutes struct {
	hosts  hosts
	access access
	log    *slog.Logger
}

func (r powerRoutes) routes() routes {
	return routes{
		"POST /v1/power": r.postPower,
	}
}

// target is a device that a request may mean.
type target struct {
	agent  framework.Agent
	device api.Device
	// task is the caller's that holds it, or "".
	task string
}

func (r powerRoutes) postPower(c call) error {
	var asked jobs.PowerRequest
	if err := decode(c, &asked); err != nil {
		return err
	}
	request := api.PowerRequest{Device: asked.Device, Action: asked.Action, User: c.caller.Name}
	if err := request.Check(); err != nil {
		return invalid(err)
	}
	t, err := r.findTarget(c, asked)
	if err != nil {
		return err
	}
	switch admin := r.access.mayAdminister(c); {
	case !admin && t.task == "":
		return refuse(http.StatusForbidden, "only its holder or an admin may switch %s: take it with hotbay lease", asked.Device)
	case !t.device.Switchable:
		return refuse(http.StatusConflict, "%s cannot be switched: class %s has no power command on %s", asked.Device, t.device.Class, t.agent.Hostname)
	case r.hosts.gateway == nil:
		return refuse(http.StatusNotImplemented, "the scheduler runs with --streams=off, so it cannot reach a host's power command")
	case !admin || len(t.device.Holders) == 1 && asked.Action != api.PowerOn:
		request.Task = t.task // so that what it leaves off is switched on at its end
	}
	release, err := r.hosts.streams.take(c.caller.Name)
	if err != nil {
		return err
	}
	defer release()
	r.log.Info("a device is switched", "device", t.device.ID, "agent", t.agent.Hostname, "action", asked.Action, "user", c.caller.Name)
	ctx, cancel := context.WithTimeout(c.Context(), powerTimeout)
	defer cancel()
	if err := r.hosts.gateway.Power(ctx, t.agent, request); ctx.Err() != nil {
		return refuse(http.StatusGatewayTimeout, "%s is still switching %s: see hotbay devices", t.agent.Hostname, asked.Device)
	} else if err != nil {
		return refuse(http.StatusBadGateway, "on %s: %v", t.agent.Hostname, err)
	}
	return replyEmpty(c, nil)
}

// findTarget prefers a device that the caller holds, since ids repeat from host to host.
func (r powerRoutes) findTarget(c call, asked jobs.PowerRequest) (target, error) {
	var found []target
	for _, agent := range r.hosts.queue.Agents() {
		if d, has := agent.Report.Find(asked.Device); has && slices.Contains([]string{"", agent.Hostname, agent.ID.Value}, asked.Agent) {
			found = append(found, target{agent, d, r.hosts.queue.TaskHolding(agent.ID.Value, d.ID, c.caller.Name)})
		}
	}
	if held := slices.DeleteFunc(slices.Clone(found), func(t target) bool { return t.task == "" }); len(held) > 0 {
		found = held
	}
	var hosts []string
	for _, t := range found {
		hosts = append(hosts, t.agent.Hostname)
	}
	switch len(found) {
	case 0:
		return target{}, refuse(http.StatusNotFound, "no agent knows a device %s: see hotbay devices", asked.Device)
	case 1:
		return found[0], nil
	default:
		return target{}, refuse(http.StatusConflict, "there is a device %s on each of %.200s: choose with --agent", asked.Device, strings.Join(hosts, ", "))
	}
}
