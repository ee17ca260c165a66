package claims

import (
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/discovery"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
)

func TestTheWorstHoldDecidesWhateverItsAge(t *testing.T) {
	claimAt := func(second int64, stuck string) []ledger.Claim {
		return []ledger.Claim{{Since: time.Unix(second, 0), Stuck: stuck, Devices: []ledger.Device{{ID: "shared", Shares: 4}}}}
	}
	for _, stuckAt := range []int64{1, 3} {
		peers := []ledger.Peer{{Dead: true, Claims: claimAt(2, "")}, {Claims: claimAt(stuckAt, "it cannot be killed")}}
		index := new(Table).indexAfter(new(Index), new(discovery.Inventory), peers)
		if state, reason := index.Held(&api.Device{ID: "shared"}, new(device.Card)); state != api.Unhealthy {
			t.Errorf("with the stuck one from second %d, it is %s: %s", stuckAt, state, reason)
		}
	}
}
