package devicemgr

import (
	"context"
	"strconv"
)

// Source finds the devices of one class. Sub-packages udev and glob have one each.
type Source interface {
	// Scan returns all that is present now. It must fail rather than leave out
	// a device that it could not look at, because a missing device ends a task.
	Scan(ctx context.Context) (Findings, error)
	Watcher
}

// Watcher knows when to look again.
type Watcher interface {
	// Watch calls hint once it is watching, and again whenever a look might
	// give a new result, until ctx ends. hint does not block.
	Watch(ctx context.Context, hint func()) error
}

// Trackable is a Source that can tell from its events what to look at again.
type Trackable interface {
	// Track returns what the registry uses in the source's place.
	Track() Tracker
}

// Tracker is a Source that keeps what it has seen. Its looks never overlap.
type Tracker interface {
	Source
	// Refresh is Scan, except that it may miss a change that Watch has not heard of.
	// The registry calls Scan when that could matter, and at least every 30 s.
	Refresh(ctx context.Context) (Findings, error)
}

// Findings are the result of a scan. Reports share their maps, so change none afterwards.
type Findings struct {
	Devices []Device
	// Problems are for the operator, and withhold nothing.
	Problems []string
}

// Device is a card as its source sees it.
type Device struct {
	// ID is what the card is called, unless another has the same ID. It must be
	// valid by [api.ValidID].
	ID string
	// Identity, if set, is all that tells the card from others: the text that ID
	// was made from, and its make if need be. Cards with one ID and different
	// identities are never taken for each other. The first that the host has seen
	// keeps the ID, and the others get a suffix.
	Identity string
	// Port is where it is plugged in, and tells twins apart. Twins without a
	// port are withheld.
	Port string
	// Instance changes whenever the card is plugged in, so that a replug
	// between two scans is noticed. Devices of one instance are one card.
	Instance   string
	Nodes      []Node
	Attributes map[string]string
	// NUMANode is nil if it is not known.
	NUMANode *int
	// Unhealthy, if set, is why it must not be claimed.
	Unhealthy string
}

// Node is a device node.
type Node struct {
	// Name is a file name that is unique within the card, and the same each
	// time that the card is plugged in.
	Name string
	// Path is the node on the host.
	Path         string
	Block        bool
	Major, Minor uint32
	// Shared marks a node that many tasks can use at once by its nature.
	Shared bool
}

// exclusiveKeys names what only one holder may have. The ledger stores them.
func exclusiveKeys(instance string, nodes []Node) []string {
	keys := make([]string, 0, 1+len(nodes))
	if instance != "" {
		keys = append(keys, "instance "+instance)
	}
	for _, n := range nodes {
		kind := "char"
		if n.Block {
			kind = "block"
		}
		if !n.Shared {
			keys = append(keys, kind+" "+strconv.FormatUint(uint64(n.Major), 10)+":"+strconv.FormatUint(uint64(n.Minor), 10))
		}
	}
	return keys
}
