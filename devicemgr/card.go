package devicemgr

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/node"
)

// card is a device on its way through the chain. Its maps and slices are shared
// with the step that made them, and so are replaced rather than changed.
type card struct {
	// Item is what plug-ins see, with the id that naming has given it.
	api.Item
	// feed is the one that added it, and base the id that it gave.
	feed *feed
	base string
	// name is its id but for twins. fingerprint is from its identity, and may be "".
	name, fingerprint string
	port, instance    string
	// nodes are those of Item.Nodes that exist.
	nodes []Node
	// pins are the nodes that later steps have given it. It is anchored if its
	// instance is that of the first.
	pins     []pin
	anchored bool
	// preparers and releasers name the steps to call, in order.
	preparers, releasers []string

	// absent is true if its first node is missing.
	absent bool
	// dropped is true if a later step has removed it. A task that holds it runs on.
	dropped bool
	// doubt, if set, is why its description cannot be relied on.
	doubt string
	// waiting is true while a step has yet to see it. If it is also quiet, that
	// should be brief, and it is not worth reporting meanwhile.
	waiting, quiet bool
}

func cardOf(d Device, f *feed) card {
	c := card{feed: f, base: d.ID, fingerprint: fingerprintOf(d.Identity), port: d.Port, instance: d.Instance, nodes: d.Nodes}
	c.Item = api.Item{ID: d.ID, Class: f.class, Nodes: []string{}, Attributes: d.Attributes, Unhealthy: d.Unhealthy}
	c.Topology.NUMANode = d.NUMANode
	for _, n := range d.Nodes {
		c.Nodes = append(c.Nodes, n.Path)
	}
	return c
}

func (c card) keys() []string { return exclusiveKeys(c.instance, c.nodes) }

func (c card) String() string {
	return fmt.Sprintf("%s from %s", cmp.Or(strings.Join(c.Nodes, ","), "one of class "+c.Class), c.feed.name)
}

// addNode names a node after its file, and apart from the others.
func addNode(nodes []Node, path string, info node.Info) []Node {
	n := Node{Name: api.CleanID(filepath.Base(path)), Path: path, Block: info.Block, Major: info.Major, Minor: info.Minor, Shared: info.Shared}
	return append(slices.Clip(nodes), apart(n, nodes))
}

func apart(n Node, others []Node) Node {
	for slices.ContainsFunc(others, func(other Node) bool { return other.Name == n.Name }) {
		n.Name += "_"
	}
	return n
}

// setNodes gives the card the paths that a step has named. Nodes that it already
// has stay as they are. If nothing else tells when it is unplugged, its first
// node does.
func (c *card) setNodes(paths []string, f *feed) {
	before := c.nodes
	c.Nodes, c.nodes = paths, nil
	for _, path := range paths {
		s := f.sighting(path)
		switch i := slices.IndexFunc(before, func(n Node) bool { return n.Path == path }); {
		case i >= 0:
			c.nodes = append(c.nodes, apart(before[i], c.nodes))
		case s.problem != "":
			c.Unhealthy = cmp.Or(c.Unhealthy, "a node is missing: "+s.problem)
		default:
			if c.nodes = addNode(c.nodes, path, s.Info); f != c.feed && !s.Shared {
				c.pins = append(slices.Clip(c.pins), pin{c.nodes[len(c.nodes)-1], s.Info})
			}
		}
	}
	if c.instance == "" && len(paths) > 0 {
		first := f.sighting(paths[0])
		c.instance, c.absent = first.Instance(c.base), first.problem != ""
		c.anchored = f != c.feed
	}
}
