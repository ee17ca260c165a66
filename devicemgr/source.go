package devicemgr

import (
	"context"
	"slices"

	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/discovery"
	"github.com/hotbay/hotbay/devicemgr/internal/naming"
)

// Source finds the devices of one class. Sub-packages udev and glob have one each.
type Source interface {
	// Scan returns all that is present now. It must fail rather than leave out
	// a device that it could not read, because a missing device ends a task.
	Scan(ctx context.Context) (Findings, error)
	Watcher
}

// Watcher knows when to scan again.
type Watcher interface {
	// Watch calls hint once it is watching, and again whenever a scan might
	// give a new result, until ctx ends. hint does not block.
	Watch(ctx context.Context, hint func()) error
}

// Trackable is a Source that can tell from its events what to read again.
type Trackable interface {
	// Track returns what the registry uses in the source's place.
	Track() Tracker
}

// Tracker is a Source that keeps what it has seen. Its scans never overlap.
type Tracker interface {
	Source
	// Refresh is Scan, except that it may miss a change that Watch has not heard of.
	// The registry calls Scan when that could matter, and at least every 30 s unless it is [Quiescent].
	Refresh(ctx context.Context) (Findings, error)
}

// Confirmer is a Tracker that can read one device again by itself.
type Confirmer interface {
	// Confirms reports whether the device of that instance is present, and as it was last
	// found. The registry then needs no Scan when a task that holds it exits. It may be
	// called at any time, also during a scan.
	Confirms(instance string) bool
}

// Quiescent is a Tracker that has a cheap way to tell that nothing has changed.
type Quiescent interface {
	// Unchanged reports whether Scan would find what it last found. The registry then
	// skips the Scan that is due every 30 s.
	Unchanged() bool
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

	// Parts are names that some of its nodes have, or will have when they come.
	Parts []string
	// KitPorts are set for a kit. Whatever is on or behind those USB ports belongs to it.
	KitPorts []string
	// Arriving withholds it while more of its nodes may be on their way.
	Arriving bool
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
	// Instance is set for a node that can go and come back while its card stays.
	Instance string
}

// adaptSource puts a source into the terms of package discovery.
func adaptSource(class string, source Source) discovery.Source {
	adapted := discovery.Source{Class: class, Config: source, Watch: source.Watch}
	scan, refresh := source.Scan, source.Scan
	if trackable, ok := source.(Trackable); ok {
		tracker := trackable.Track()
		scan, refresh, adapted.Watch = tracker.Scan, tracker.Refresh, tracker.Watch
		if quiescent, ok := tracker.(Quiescent); ok {
			adapted.Unchanged = quiescent.Unchanged
		}
		if confirmer, ok := tracker.(Confirmer); ok {
			adapted.Confirms = confirmer.Confirms
		}
	}
	var known fingerprints
	adapted.Scan = func(ctx context.Context, full bool, cards []device.Card) ([]device.Card, []string, error) {
		find := refresh
		if full {
			find = scan
		}
		findings, err := find(ctx)
		known = known.next(findings.Devices)
		return appendCards(cards, class, findings.Devices, known), findings.Problems, err
	}
	return adapted
}

// fingerprints has one for each device of a scan.
type fingerprints []struct{ identity, sum string }

// next reuses those of the devices with which two scans start and end alike.
func (f fingerprints) next(devices []Device) fingerprints {
	next := make(fingerprints, len(devices))
	for i := range devices {
		identity, fromEnd := devices[i].Identity, i+len(f)-len(devices)
		switch {
		case i < len(f) && f[i].identity == identity:
			next[i] = f[i]
		case fromEnd >= 0 && f[fromEnd].identity == identity:
			next[i] = f[fromEnd]
		default:
			next[i].identity, next[i].sum = identity, naming.Fingerprint(identity)
		}
	}
	return next
}

func appendCards(cards []device.Card, class string, devices []Device, known fingerprints) []device.Card {
	// The cards share these, to save allocations.
	nodes, paths := make([]device.Node, 0, len(devices)), make([]string, 0, len(devices))
	for i := range devices {
		d := &devices[i]
		cards = append(cards, device.Card{})
		c := &cards[len(cards)-1]
		c.Base, c.Fingerprint, c.Port, c.Instance = d.ID, known[i].sum, d.Port, d.Instance
		c.ID, c.Class, c.Attributes, c.Unhealthy, c.Topology.NUMANode = d.ID, class, d.Attributes, d.Unhealthy, d.NUMANode
		c.Parts, c.KitPorts, c.Arriving = d.Parts, d.KitPorts, d.Arriving
		for _, n := range d.Nodes {
			paths = append(paths, n.Path)
			nodes = append(nodes, device.Node(n))
		}
		c.Nodes, c.DevNodes = slices.Clip(paths[len(paths)-len(d.Nodes):]), slices.Clip(nodes[len(nodes)-len(d.Nodes):])
	}
	return cards
}
