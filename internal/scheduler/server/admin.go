package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/hostapi"
)

const (
	// adminTimeout is less than a client waits for an answer.
	adminTimeout = 40 * time.Second
	// reportTimeout is how long an answer waits for the agent's report to show the change.
	reportTimeout = 2 * time.Second
)

// adminRoutes pass cordons, reservations and reclaims on to a host.
type adminRoutes struct {
	hosts  hosts
	access access
	log    *slog.Logger
}

func (r adminRoutes) routes() routes {
	return routes{
		"POST /v1/agents/{agent}/devices/{device}/cordon":           r.postCordon,
		"POST /v1/agents/{agent}/devices/{device}/uncordon":         r.postUncordon,
		"GET /v1/agents/{agent}/devices/{device}/history":           r.getHistory,
		"GET /v1/agents/{agent}/reservations":                       r.getReservations,
		"POST /v1/agents/{agent}/reservations":                      r.postReservation,
		"POST /v1/agents/{agent}/reservations/{reservation}/cancel": r.postUnreserve,
		"POST /v1/agents/{agent}/reclaims":                          r.postReclaim,
	}
}

func (r adminRoutes) postCordon(c call) error {
	var how hostapi.Cordon
	device, err := c.name("device")
	if err := cmp.Or(err, decodeOptional(c, &how)); err != nil {
		return err
	}
	agent, answer, err := r.administer(c, hostapi.Request{Cordon: &hostapi.CordonOf{Device: device, How: how}})
	if err != nil {
		return err
	}
	r.awaitReport(c, agent, func(now api.Report) bool { return isCordoned(now, device) || !hasDevice(now, device) })
	return reply(c, http.StatusOK, answer.Cordoned)
}

func (r adminRoutes) postUncordon(c call) error {
	device, err := c.name("device")
	if err != nil {
		return err
	}
	agent, _, err := r.administer(c, hostapi.Request{Uncordon: device})
	if err != nil {
		return err
	}
	r.awaitReport(c, agent, func(now api.Report) bool { return !isCordoned(now, device) })
	return replyEmpty(c, nil)
}

func (r adminRoutes) getHistory(c call) error {
	device, err := c.name("device")
	if err != nil {
		return err
	}
	_, answer, err := r.administer(c, hostapi.Request{History: device})
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, answer.History)
}

func (r adminRoutes) getReservations(c call) error {
	_, answer, err := r.administer(c, hostapi.Request{Reservations: true})
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, answer.Reservations)
}

func (r adminRoutes) postReservation(c call) error {
	request := hostapi.Reserve{Reservation: api.Reservation{MaxWait: api.Duration(hostapi.DefaultMaxWait)}}
	if err := decodeOptional(c, &request); err != nil {
		return err
	}
	named := request.Reservation
	named.ID = cmp.Or(named.ID, "new")
	if err := named.Check(); err != nil {
		return invalid(fmt.Errorf("invalid reservation: %w", err))
	}
	agent, answer, err := r.administer(c, hostapi.Request{Reserve: &request})
	if err != nil {
		return err
	}
	r.awaitReport(c, agent, func(now api.Report) bool { return hasReservation(now, answer.Reserved.Reservation.ID) })
	return reply(c, http.StatusCreated, answer.Reserved)
}

func (r adminRoutes) postUnreserve(c call) error {
	id, err := c.name("reservation")
	if err != nil {
		return err
	}
	agent, _, err := r.administer(c, hostapi.Request{Unreserve: id})
	if err != nil {
		return err
	}
	r.awaitReport(c, agent, func(now api.Report) bool { return !hasReservation(now, id) })
	return replyEmpty(c, nil)
}

func (r adminRoutes) postReclaim(c call) error {
	request := hostapi.Reclaim{Hold: api.Duration(hostapi.DefaultHold)}
	if err := decodeOptional(c, &request); err != nil {
		return err
	} else if err := request.Check(); err != nil {
		return invalid(err)
	}
	_, answer, err := r.administer(c, hostapi.Request{Reclaim: &request})
	if err != nil {
		return err
	}
	return reply(c, http.StatusAccepted, answer.Reclaiming)
}

// administer passes a request to the agent that the path names. The scheduler says who the
// caller is and whether they are an admin, and the host decides whether they are an owner.
func (r adminRoutes) administer(c call, request hostapi.Request) (agent framework.Agent, answer hostapi.Answer, err error) {
	if agent, err = r.hosts.find(c.PathValue("agent")); err != nil {
		return agent, answer, err
	} else if err := r.hosts.checkReach(agent, api.FeatureAdmin); err != nil {
		return agent, answer, err
	}
	release, err := r.hosts.streams.take(c.caller.Name)
	if err != nil {
		return agent, answer, err
	}
	defer release()
	request.User, request.Admin = c.caller.Name, r.access.mayAdminister(c)
	ctx, cancel := context.WithTimeout(c.Context(), adminTimeout)
	defer cancel()
	switch answer, err = r.hosts.gateway.Administer(ctx, agent, request); {
	case err != nil:
		return agent, answer, hostFailure(agent, err)
	case answer.Denied:
		return agent, answer, refuse(http.StatusForbidden, "on %s: %s", agent.Hostname, answer.Error)
	case answer.Error != "":
		return agent, answer, refuse(http.StatusConflict, "on %s: %s", agent.Hostname, answer.Error)
	case c.Method == http.MethodPost:
		r.log.Info("a host has been changed", "agent", agent.Hostname, "request", c.URL.Path, "user", c.caller.Name)
	}
	return agent, answer, nil
}

// awaitReport lets the caller's next request see the change that this one has made.
func (r adminRoutes) awaitReport(c call, agent framework.Agent, shows func(api.Report) bool) {
	awaitCondition(c.Context(), func() bool {
		now, err := r.hosts.find(agent.ID.Value)
		return err != nil || shows(now.Report)
	})
}

// awaitCondition gives up after reportTimeout.
func awaitCondition(ctx context.Context, holds func() bool) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	for ticks := time.Tick(10 * time.Millisecond); !holds(); {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

func hasDevice(r api.Report, device string) bool {
	return slices.ContainsFunc(r.Devices, func(d api.Device) bool { return d.Is(device) })
}

func isCordoned(r api.Report, device string) bool {
	d, _ := r.Find(device)
	return d.State == api.Cordoned
}

func hasReservation(r api.Report, id string) bool {
	return slices.ContainsFunc(r.Reservations, func(other api.Reservation) bool { return other.ID == id })
}
