package config

import (
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
)

// Offers says what "hotbay provider" puts into Mesos' offers.
type Offers struct {
	// Scalars are the classes that are offered as a number, and not by their ids.
	Scalars []string
	// Roles reserves classes.
	Roles map[string]string
	// Host adds cpus and mem, and Partitions what is free in Slurm's.
	Host, Partitions bool
	// Interval is the least between two changes.
	Interval time.Duration
}

// readOffers returns nil if they are off.
func readOffers(section value) *Offers {
	o := &Offers{Roles: map[string]string{}, Interval: 2 * time.Second}
	if section.node.Tag == "!!null" || section.node.Kind == yaml.ScalarNode && !section.boolean() {
		return nil
	} else if section.node.Kind != yaml.ScalarNode {
		section.fields(map[string]func(value){
			"scalars":    func(v value) { o.Scalars = v.list(func(v value) string { return offerable(v, v.name()) }) },
			"roles":      func(v value) { v.each(func(class string, v value) { o.Roles[offerable(v, class)] = role(v) }) },
			"host":       func(v value) { o.Host = v.boolean() },
			"partitions": func(v value) { o.Partitions = v.boolean() },
			"interval":   func(v value) { o.Interval = v.duration() },
		})
	}
	return o
}

// checkOfferable checks the names of the classes that have been read.
func checkOfferable(root value, read map[string]devicemgr.Class) {
	if section, ok := root.field("classes"); ok {
		section.revisit(func(class string, entry value) {
			if _, ok := read[class]; ok {
				offerable(entry, class)
			}
		})
	}
}

func offerable(v value, class string) string {
	if class != "" && !api.ValidID(class) {
		v.failf("a class name may use only A-Za-z0-9._-")
	} else if !api.Offerable(class) {
		v.failf("a class cannot be offered as %s, which means something else in an offer", class)
	}
	return class
}

// role applies Mesos' rules, since Mesos silently drops a resource that breaks them.
func role(v value) string {
	return parsed(v, "a role such as lab or lab/optics", func(text string) (string, bool) { return text, api.ValidRole(text) })
}
