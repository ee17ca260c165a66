package devicemgr

import (
	"cmp"
	"context"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
)

// Kept is what Mesos has allocated or reserved: for each id, and each whole
// class, the reason. Such a device has the state [api.Mesos] when it would be free.
type Kept struct {
	Devices, Classes map[string]string
}

// Keep replaces what is kept on the host, for every registry that respects offers.
// It outlasts this registry, because Mesos' allocations do.
func (r *Registry) Keep(ctx context.Context, kept Kept) error {
	return r.transact(ctx, func() error {
		defer r.readHost()
		return r.ledger.WriteKept(ledger.Kept(kept))
	})
}

// RespectOffers says whether [Registry.Keep] counts. At first it does not.
func (r *Registry) RespectOffers(on bool) { r.update(func() { r.respectsOffers = on }) }

// keeping is the effect of [Registry.Keep].
type keeping struct {
	ledger.Kept
	err error
}

func (k keeping) state(d api.Device) (api.State, string) {
	if k.err != nil {
		return api.Unknown, "what Mesos has allocated cannot be read"
	} else if reason := cmp.Or(k.Classes[d.Class], k.Devices[d.ID]); reason != "" {
		return api.Mesos, reason
	}
	return api.Free, ""
}
