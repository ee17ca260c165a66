package udev

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/devicemgr"
)

const maxParts, maxPartName = 64, 64

// Parts give some of a card's nodes names of their own, such as "console".
type Parts map[string]Part

// Part is a rule for one node, with patterns as in a [Class]. Of several nodes that
// match, it is the first, so a disk comes before its partitions.
type Part struct {
	Subsystem, Kernel string
	Attrs             map[string]string
	// Port, if set, is that of a kit's hub which the node is behind, such as "3" or "3.1".
	Port string
}

var (
	partName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	hubPort  = regexp.MustCompile(`^[1-9][0-9]*(\.[1-9][0-9]*)*$`)
)

// Check says what is wrong with the parts, if anything.
func (p Parts) Check() error {
	if len(p) > maxParts {
		return fmt.Errorf("there are %d parts, and the limit is %d", len(p), maxParts)
	}
	for _, name := range p.names() {
		if len(name) > maxPartName || !partName.MatchString(name) {
			return fmt.Errorf("%.80q cannot name a part: start with a-z, and use at most %d of a-z0-9_", name, maxPartName)
		} else if err := p[name].rule().Check(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		} else if port := p[name].Port; port != "" && !hubPort.MatchString(port) {
			return fmt.Errorf("%s: %.40q is not a port of the kit's hub, such as 3 or 3.1", name, port)
		}
	}
	return nil
}

func (p Parts) names() []string { return slices.Sorted(maps.Keys(p)) }

func (p Part) rule() Class { return Class{Subsystem: p.Subsystem, Kernel: p.Kernel, Attrs: p.Attrs} }

func (p Part) matches(sys *sysfs, n node) bool {
	return n.subsystem == p.Subsystem && (p.Port == "" || p.Port == n.port) && p.rule().matches(sys, n.dir)
}

// nameNodes gives each node the name of its part, or else one by its kind.
func (p Parts) nameNodes(sys *sysfs, found []node) (named []devicemgr.Node) {
	kinds, left := namer{}, p.names()
	for _, n := range found {
		n.Name = kinds.name(sys, n)
		if i := slices.IndexFunc(left, func(name string) bool { return p[name].matches(sys, n) }); i >= 0 {
			n.Name = left[i]
			left = slices.Delete(left, i, i+1)
		} else if _, taken := p[n.Name]; taken {
			n.Name += "-" // which no part's name has
		}
		named = append(named, n.Node)
	}
	return named
}

// ambiguities finds the parts that match behind several ports of a hub. Which node had
// the name would then depend on which came first.
func (p Parts) ambiguities(sys *sysfs, id string, found []node) (problems []string) {
	for _, name := range p.names() {
		var ports []string
		for _, n := range found {
			if n.port != "" && !slices.Contains(ports, n.port) && p[name].matches(sys, n) {
				ports = append(ports, n.port)
			}
		}
		if len(ports) > 1 {
			problems = append(problems, fmt.Sprintf("the part %s matches on ports %s of %s: give it a port or attrs", name, strings.Join(ports, " and "), id))
		}
	}
	return problems
}
