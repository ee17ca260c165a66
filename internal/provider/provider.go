package provider

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/internal/node"
	"github.com/hotbay/hotbay/internal/provider/internal/relay"
	"github.com/hotbay/hotbay/internal/tlsfiles"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/provider"
)

const (
	// settleTimeout is how long the first total waits for plug-ins and Slurm.
	settleTimeout = 10 * time.Second
	// The pause before subscribing again doubles, until a subscription lasts.
	firstRetry, lastRetry = 100 * time.Millisecond, 2 * time.Second
)

// Options are what a provider works with. All but TLSFiles are required.
type Options struct {
	Agent wire.Options
	// TLSFiles are what Agent.TLS was made from, if it is set. The relay reads them too.
	TLSFiles tlsfiles.Files
	Config   *config.Live
	// RelayArgs make this same program call [Relay].
	RelayArgs []string
	Log       *slog.Logger
}

// Relay is the provider's second process.
func Relay(ctx context.Context) error { return relay.Main(ctx) }

// service is what lasts from one subscription to the next.
type service struct {
	Options
	*node.Node
	client *wire.Client
	store  *store
	// edited is signalled when the config has been.
	edited chan struct{}
}

// Run provides until ctx ends, and then withdraws the resources. It goes on
// through restarts of the agent, and fails only where waiting would not help.
func Run(ctx context.Context, opts Options) (err error) {
	s := &service{Options: opts, edited: make(chan struct{}, 1)}
	c := opts.Config.Current()
	if c.Offers == nil {
		return s.offersAreOff()
	} else if s.client, err = wire.NewClient(opts.Agent); err != nil {
		return err
	}
	defer s.client.Close()
	if s.store, err = openStore(ctx, c.StateDir); err != nil {
		return err
	}
	defer s.store.lock.Close()

	// It reaps, or the devices of the last executor to die would never be offered again.
	if s.Node, err = node.StartReaper(opts.Config, s.Log, s.noteEdit); err != nil {
		return err
	}
	defer s.Close()
	settling, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	s.Settle(settling)
	report, _ := s.Registry.Snapshot()
	if err := s.Registry.Keep(ctx, inputs{offers: *c.Offers, report: report, picks: s.Slurm.Picks, reserved: s.store.Reservations}.keptAtFirst()); err != nil {
		return err
	}

	if err = s.stayConnected(ctx); errors.Is(err, wire.ErrTooOld) {
		// No task could ever be launched with what is kept.
		return errors.Join(err, s.Registry.Keep(ctx, devicemgr.Kept{}))
	}
	return err
}

func (s *service) offersAreOff() error {
	return errors.New("offers are off: set offers: true in " + s.Config.Path())
}

func (s *service) noteEdit(problem error) {
	if problem != nil {
		s.Log.Error("the config was edited", "problem", problem)
	}
	wake.Signal(s.edited)
}

func (s *service) stayConnected(ctx context.Context) error {
	var pause time.Duration
	var lastLogged string
	var reached bool
	// The agent says the same of an ID that it does not know as when it is
	// restarted at that moment. So it has to say so twice.
	for refusals := 0; ; {
		start := time.Now()
		next, err := s.relayConfig(ctx)
		if err == nil {
			reached = true
			if refusals >= 2 {
				next.ID = mesos.ID{}
			}
			err = s.serve(ctx, next)
		}
		switch refusal, _ := errors.AsType[*wire.Refusal](err); {
		case ctx.Err() != nil:
			return nil
		case s.Config.Current().Offers == nil:
			return s.offersAreOff()
		case errors.Is(err, wire.ErrTooOld), errors.Is(err, errCannotStore):
			return err
		case !reached && refusal != nil && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden):
			return err
		case refusal != nil && strings.Contains(refusal.Body, "master::Call"):
			return fmt.Errorf("%s is a master: give the address of this host's agent", s.Agent.Agent)
		case errors.Is(err, relay.ErrUnknownID):
			refusals++
		default:
			refusals = 0
		}
		if time.Since(start) > lastRetry {
			pause, lastLogged = 0, ""
		}
		pause = min(max(2*pause, firstRetry), lastRetry)
		if err.Error() != lastLogged {
			lastLogged = err.Error()
			s.Log.Warn("no connection to the agent; trying again", "error", err)
		}
		wake.Sleep(ctx, pause)
	}
}

// relayConfig has the id that the provider had at this agent. If that is not stored,
// tasks may still show it: under another, what they have would be offered again.
func (s *service) relayConfig(ctx context.Context) (relay.Config, error) {
	agent, err := s.client.Agent(ctx)
	if err == nil && agent.ID.Value == "" {
		err = errors.New("the agent has yet to register with a master")
	}
	next := relay.Config{Agent: s.Agent, ID: s.store.IDs[agent.ID.Value], Lock: filepath.Join(s.store.dir, "stream.lock")}
	if s.Agent.TLS != nil {
		next.TLS = &s.TLSFiles
	}
	if err != nil || next.ID.Value != "" {
		return next, err
	}
	allocations, err := s.client.Allocations(ctx)
	for _, a := range allocations {
		if i := slices.IndexFunc(a.Resources, func(r mesos.Resource) bool { return r.Name == api.GuardResource }); i >= 0 {
			next.ID = a.Resources[i].ProviderID
		}
	}
	return next, err
}
