package devicemgr

import (
	"context"
	"maps"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
)

// idOf is the id by which every registry on the host knows a card. It takes its
// id with it from port to port, until a twin is seen beside it. From then on
// the port decides, so that nobody mistakes one twin for the other.
func idOf(base, port string, twins ledger.Twins) string {
	if keeper, twinned := twins[base]; twinned && port != "" && port != keeper {
		return api.CleanID(base + "-" + port)
	}
	return base
}

// newTwins finds ids that are on several ports and not yet known as twins.
// incumbents says at which port an id was in use before: that card keeps it.
func newTwins(devices []Device, known ledger.Twins, incumbents map[string]string) ledger.Twins {
	found := ledger.Twins{}
	ports := make(map[string]string, len(devices))
	for _, d := range devices {
		if _, recorded := known[d.ID]; recorded || d.Port == "" {
			continue
		}
		if other, seen := ports[d.ID]; seen && other != d.Port {
			found[d.ID] = incumbents[d.ID]
		}
		ports[d.ID] = d.Port
	}
	return found
}

// recordTwins puts the twins in a scan into the ledger, before the scan is
// published. Until that succeeds their ids collide, which withholds them.
func (r *Registry) recordTwins(ctx context.Context, f *feed, devices []Device) {
	r.mu.Lock()
	none := len(newTwins(devices, r.host.Twins, nil)) == 0
	r.mu.Unlock()
	if none {
		return
	}
	_ = r.transact(ctx, func() error {
		twins := newTwins(devices, r.host.Twins, r.incumbents(f))
		maps.Copy(twins, r.host.Twins)
		err := r.ledger.WriteTwins(twins)
		r.readHost()
		return err
	})
}

// hasUnrecordedTwins reports whether recordTwins has failed for the latest scan.
// The caller holds the lock.
func (r *Registry) hasUnrecordedTwins(f *feed) bool {
	return f.source != nil && len(newTwins(f.findings.Devices, r.host.Twins, nil)) > 0
}

// incumbents prefers the card that a task holds to the one seen last.
func (r *Registry) incumbents(f *feed) map[string]string {
	ports := map[string]string{}
	for _, d := range f.findings.Devices {
		ports[d.ID] = d.Port
	}
	for id, holds := range r.survey().byID {
		ports[id] = holds[0].Port
	}
	return ports
}
