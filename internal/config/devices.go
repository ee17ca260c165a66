package config

import (
	"cmp"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
)

const (
	maxAttributes    = 64
	longestAttribute = 1000
)

func readDevices(section value) map[string]devicemgr.Label {
	if !section.atMost(api.MaxDevices) {
		return nil
	}
	labels, owners := map[string]devicemgr.Label{}, map[string]string{}
	section.revisit(func(id string, _ value) { owners[id] = id })
	section.each(func(id string, entry value) {
		if !api.ValidID(id) {
			entry.failf("expected a device's id, as hotbay devices shows them")
		}
		var label devicemgr.Label
		entry.fields(map[string]func(value){
			"name": func(v value) {
				label.Name = v.name()
				if owner, taken := owners[label.Name]; taken && owner != id && label.Name != "" {
					v.failf("%s already stands for %s", label.Name, owner)
				}
				owners[label.Name] = id
			},
			"attributes": func(v value) { label.Attributes = readAttributes(v) },
		})
		labels[id] = label
	})
	return labels
}

func readAttributes(section value) map[string]string {
	if !section.atMost(maxAttributes) {
		return nil
	}
	attributes := section.table()
	section.check(api.Inventory{Attributes: attributes}.Check())
	section.revisit(func(name string, v value) {
		if name == "id" || name == "name" {
			v.failf("that is not an attribute: name goes beside attributes, and the id is fixed")
		} else if len(attributes[name]) > longestAttribute {
			v.failf("it has %d bytes, and the limit is %d", len(attributes[name]), longestAttribute)
		}
	})
	return attributes
}

// DeviceID returns the id of the device with that name. Any other text is taken for an id.
func (c Config) DeviceID(idOrName string) string {
	for id, label := range c.Chain.Labels {
		if label.Name == idOrName && idOrName != "" {
			return id
		}
	}
	return idOrName
}

// DeviceName returns the name of the device with that id, or else the id.
func (c Config) DeviceName(id string) string { return cmp.Or(c.Chain.Labels[id].Name, id) }
