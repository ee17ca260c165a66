package config

import (
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/hotbay/hotbay/api"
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

func (c *Config) readOffers(section value) {
	o := &Offers{Roles: map[string]string{}, Interval: 2 * time.Second}
	if section.node.Tag == "!!null" || section.node.Kind == yaml.ScalarNode && !section.boolean() {
		return
	} else if section.node.Kind != yaml.ScalarNode {
		section.fields(map[string]func(value){
			"scalars":    func(v value) { o.Scalars = v.list(func(v value) string { return v.offerable(v.name()) }) },
			"roles":      func(v value) { v.each(func(class string, v value) { o.Roles[v.offerable(class)] = v.role() }) },
			"host":       func(v value) { o.Host = v.boolean() },
			"partitions": func(v value) { o.Partitions = v.boolean() },
			"interval":   func(v value) { o.Interval = v.duration() },
		})
	}
	c.Offers, c.Executor.Offers = o, true
}

// checkOffers comes after all keys have been read.
func (c *Config) checkOffers(root value) {
	section, _ := root.field("offers")
	if c.Offers == nil {
		return
	} else if c.Offers.Partitions && (c.Slurm == nil || c.Slurm.Partitions == nil) {
		section.failf("partitions applies only with slurm.partitions")
	}
	if classes, ok := root.field("classes"); ok {
		errs := classes.errs
		classes.errs = new(mistakes) // they have been reported
		classes.each(func(class string, entry value) {
			if _, read := c.Chain.Classes[class]; read {
				entry.errs = errs
				entry.offerable(class)
			}
		})
	}
}

func (v value) offerable(class string) string {
	if class != "" && !api.ValidID(class) {
		v.failf("a class name may use only A-Za-z0-9._-")
	} else if !api.Offerable(class) {
		v.failf("a class cannot be offered as %s, which means something else in an offer", class)
	}
	return class
}

// role has Mesos' rules. A resource that breaks them vanishes without a word.
func (v value) role() string {
	return parsed(v, "a role such as lab or lab/optics", func(text string) (string, bool) { return text, api.ValidRole(text) })
}
