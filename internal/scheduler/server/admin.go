package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/hostapi"
	"github.com/hotbay/hotbay/streams"
)

const (
	// adminTimeout is less than a client waits for an answer.
	adminTimeout = 40 * time.Second
	// reportTimeout is how long an answer waits for the agent's report to show the change.
	reportTimeout = 2 * time.Second
)

func (s *Server) postCordon(c call) error {
	var how hostapi.Cordon
	device, err := c.name("device")
	if err := cmp.Or(err, decodeOptional(c, &how)); err != nil {
		return err
	}
	agent, answer, err := s.administer(c, hostapi.Request{Cordon: &hostapi.CordonOf{Device: device, How: how}})
	if err != nil {
		return err
	}
	s.awaitReport(c, agent, func(r api.Report) bool { return isCordoned(r, device) || !hasDevice(r, device) })
	return replyJSON(c, http.StatusOK, answer.Cordoned)
}

func (s *Server) postUncordon(c call) error {
	device, err := c.name("device")
	if err != nil {
		return err
	}
	agent, _, err := s.administer(c, hostapi.Request{Uncordon: device})
	if err != nil {
		return err
	}
	s.awaitReport(c, agent, func(r api.Report) bool { return !isCordoned(r, device) })
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *Server) getHistory(c call) error {
	device, err := c.name("device")
	if err != nil {
		return err
	}
	_, answer, err := s.administer(c, hostapi.Request{History: device})
	if err != nil {
		return err
	}
	return replyJSON(c, http.StatusOK, answer.History)
}

func (s *Server) getReservations(c call) error {
	_, answer, err := s.administer(c, hostapi.Request{Reservations: true})
	if err != nil {
		return err
	}
	return replyJSON(c, http.StatusOK, answer.Reservations)
}

func (s *Server) postReservation(c call) error {
	request := hostapi.Reserve{Reservation: api.Reservation{MaxWait: api.Duration(hostapi.DefaultMaxWait)}}
	if err := decodeOptional(c, &request); err != nil {
		return err
	}
	named := request.Reservation
	named.ID = cmp.Or(named.ID, "new")
	if err := named.Check(); err != nil {
		return invalid(fmt.Errorf("invalid reservation: %w", err))
	}
	agent, answer, err := s.administer(c, hostapi.Request{Reserve: &request})
	if err != nil {
		return err
	}
	s.awaitReport(c, agent, func(r api.Report) bool { return hasReservation(r, answer.Reserved.Reservation.ID) })
	return replyJSON(c, http.StatusCreated, answer.Reserved)
}

func (s *Server) postUnreserve(c call) error {
	id, err := c.name("reservation")
	if err != nil {
		return err
	}
	agent, _, err := s.administer(c, hostapi.Request{Unreserve: id})
	if err != nil {
		return err
	}
	s.awaitReport(c, agent, func(r api.Report) bool { return !hasReservation(r, id) })
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *Server) postReclaim(c call) error {
	request := hostapi.Reclaim{Hold: api.Duration(hostapi.DefaultHold)}
	if err := decodeOptional(c, &request); err != nil {
		return err
	} else if err := request.Check(); err != nil {
		return invalid(err)
	}
	_, answer, err := s.administer(c, hostapi.Request{Reclaim: &request})
	if err != nil {
		return err
	}
	return replyJSON(c, http.StatusAccepted, answer.Reclaiming)
}

// administer passes a request to the agent that the path names. The scheduler says who the
// caller is and whether they are an admin, and the host decides whether they are an owner.
func (s *Server) administer(c call, request hostapi.Request) (agent framework.Agent, answer hostapi.Answer, err error) {
	if agent, err = s.findAgent(c.PathValue("agent")); err != nil {
		return agent, answer, err
	} else if err := s.checkReach(agent, api.FeatureAdmin); err != nil {
		return agent, answer, err
	}
	release, err := s.streams.take(c.caller.Name)
	if err != nil {
		return agent, answer, err
	}
	defer release()
	request.User, request.Admin = c.caller.Name, s.mayAdminister(c)
	ctx, cancel := context.WithTimeout(c.Context(), adminTimeout)
	defer cancel()
	switch answer, err = s.Gateway.Administer(ctx, agent, request); {
	case err != nil:
		return agent, answer, hostFailure(agent, err)
	case answer.Denied:
		return agent, answer, refuse(http.StatusForbidden, "on %s: %s", agent.Hostname, answer.Error)
	case answer.Error != "":
		return agent, answer, refuse(http.StatusConflict, "on %s: %s", agent.Hostname, answer.Error)
	case c.Method == http.MethodPost:
		s.Log.Info("a host has been changed", "agent", agent.Hostname, "request", c.URL.Path, "user", c.caller.Name)
	}
	return agent, answer, nil
}

// checkReach says why the agent's executor cannot be asked for a feature, if that is known.
func (s *Server) checkReach(agent framework.Agent, feature api.Feature) error {
	switch {
	case s.Gateway == nil:
		return refuse(http.StatusNotImplemented, "the scheduler runs with --streams=off, so it cannot reach %s", agent.Hostname)
	case !agent.Report.Full:
		return refuse(http.StatusServiceUnavailable, "%s cannot be reached: %s", agent.Hostname, agent.Problem)
	case !slices.Contains(agent.Report.Features, feature):
		return refuse(http.StatusNotImplemented, "the executor on %s is too old for this", agent.Hostname)
	default:
		return nil
	}
}

func hostFailure(agent framework.Agent, err error) error {
	switch refusal, refused := errors.AsType[*streams.Refusal](err); {
	case errors.Is(err, streams.ErrNotConnected):
		return refuse(http.StatusServiceUnavailable, "%v", err)
	case refused && refusal.Busy:
		return refuse(http.StatusTooManyRequests, "on %s: %v", agent.Hostname, err)
	case errors.Is(err, context.DeadlineExceeded):
		return refuse(http.StatusGatewayTimeout, "%s has not answered in time, and may still act on the request", agent.Hostname)
	default:
		return refuse(http.StatusBadGateway, "on %s: %v", agent.Hostname, err)
	}
}

// awaitReport lets the caller's next request see the change that this one has made.
func (s *Server) awaitReport(c call, agent framework.Agent, shows func(api.Report) bool) {
	awaitCondition(c.Context(), func() bool {
		now, err := s.findAgent(agent.ID.Value)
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
