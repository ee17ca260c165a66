// Package hostadmin carries out the requests of package hostapi on this host: for a
// command that runs here, and in an executor for those that come through a scheduler (remote.go).
package hostadmin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/history"
	"github.com/hotbay/hotbay/internal/hostapi"
)

// Host is this host as a [hostapi.Host]. It acts with the rights of its process.
type Host struct {
	Config *config.Live
	// Registry may be nil for Uncordon and History.
	Registry *devicemgr.Registry
}

func (h Host) report() api.Report {
	report, _ := h.Registry.Snapshot()
	return report
}

// Cordon implements [hostapi.Host].
func (h Host) Cordon(_ context.Context, device string, how hostapi.Cordon) (hostapi.Cordoned, error) {
	id := h.Config.Current().DeviceID(device)
	if _, has := h.report().Find(id); !has && !how.Force {
		return hostapi.Cordoned{}, fmt.Errorf("no device has the id %q, or that name: see hotbay devices, or pass --force", id)
	}
	if err := h.Registry.Cordon(id, how.Reason); errors.Is(err, fs.ErrPermission) {
		return hostapi.Cordoned{}, fmt.Errorf("cannot record the cordon, which usually needs root: %w", err)
	} else if err != nil {
		return hostapi.Cordoned{}, fmt.Errorf("cannot record the cordon: %w", err)
	}
	return hostapi.Cordoned{Device: id, Holders: h.Registry.Holders()[id]}, nil
}

// Uncordon implements [hostapi.Host].
func (h Host) Uncordon(_ context.Context, device string) error {
	c := h.Config.Current()
	return devicemgr.Uncordon(c.StateDir, c.DeviceID(device))
}

// History implements [hostapi.Host].
func (h Host) History(_ context.Context, device string) (hostapi.History, error) {
	c := h.Config.Current()
	events, unread, err := history.Of(c.StateDir, c.DeviceID(device))
	return hostapi.History{Events: events, Unread: unread}, err
}
