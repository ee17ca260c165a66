package api

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/internal/leaf/strictjson"
)

// Inventory is what a host has. A plug-in is given the inventory so far, and
// returns it as it should be.
type Inventory struct {
	Version    int               `json:"version"`
	Devices    []Item            `json:"devices"`
	Resources  map[string]Amount `json:"resources"`
	Attributes map[string]string `json:"attributes"`
	// Env is given to every task whose devices do not set the same variable.
	Env map[string]string `json:"env"`
	// Problems go into reports. They are not passed to the next plug-in.
	Problems []string `json:"problems,omitempty"`
	// Figures are by device id, also of an earlier step's devices. They are not
	// passed to the next plug-in, and a change in them causes no report.
	Figures map[string]Figures `json:"figures,omitempty"`
	// InUse has the devices that someone uses outside Hotbay, by id. It is not passed
	// to the next plug-in.
	InUse map[string]OutsideUse `json:"in_use,omitempty"`
}

// OutsideUse gives a device the state [InUse].
type OutsideUse struct {
	// By names the process and its user.
	By string `json:"by"`
	// Preempt also ends the tasks that have borrowed the device.
	Preempt bool `json:"preempt,omitzero"`
}

// Item is a device in an [Inventory].
type Item struct {
	ID    string `json:"id"`
	Class string `json:"class"`
	// Nodes are the paths of the device's own nodes. They must exist.
	Nodes []string `json:"nodes"`
	// SharedNodes are those that other devices need too, such as a driver's
	// control node. A task gets the ones that exist when it starts.
	SharedNodes []string          `json:"shared_nodes,omitempty"`
	Attributes  map[string]string `json:"attributes"`
	Topology    Topology          `json:"topology,omitzero"`
	// Env is given to the task that holds it. Where several of its devices set
	// one variable differently, the values are joined with commas.
	Env map[string]string `json:"env,omitempty"`
	// Shares is how many tasks may hold it at once. Zero leaves that to its class.
	Shares int `json:"shares,omitzero"`
	// Unhealthy, if set, is why it must not be claimed.
	Unhealthy string `json:"unhealthy,omitzero"`
	// Faulty says that Unhealthy is about the hardware, and so also holds for any
	// other device that has one of these nodes.
	Faulty bool `json:"faulty,omitzero"`
	// Prepare and Release ask for this plug-in to be called before and after
	// each task that holds it. They are not passed to the next plug-in.
	Prepare bool `json:"prepare,omitzero"`
	Release bool `json:"release,omitzero"`
	// Holders is set only in a [Use].
	Holders []Holder `json:"holders,omitempty"`
}

// Use is the input of a plug-in's prepare and release steps.
type Use struct {
	Version int `json:"version"`
	// Device's holders are the other tasks that are using it, if it is shared.
	Device Item   `json:"device"`
	Holder Holder `json:"holder"`
}

// Preparation is what a prepare step adds to the task's grant.
type Preparation struct {
	Version int               `json:"version"`
	Env     map[string]string `json:"env,omitempty"`
	Nodes   []string          `json:"nodes,omitempty"`
}

// Clone returns a copy that shares nothing, and has no nil section.
func (inv Inventory) Clone() Inventory {
	clone := Inventory{
		Version: Version, Devices: make([]Item, len(inv.Devices)), Problems: slices.Clone(inv.Problems),
		Resources: cloneTable(inv.Resources), Attributes: cloneTable(inv.Attributes), Env: cloneTable(inv.Env),
	}
	for name, amount := range clone.Resources {
		clone.Resources[name] = Amount{amount.Value, slices.Clone(amount.Ranges)}
	}
	clone.Figures, clone.InUse = maps.Clone(inv.Figures), maps.Clone(inv.InUse)
	for id, figures := range inv.Figures {
		clone.Figures[id] = maps.Clone(figures)
	}
	for i, d := range inv.Devices {
		d.Nodes, d.SharedNodes = append([]string{}, d.Nodes...), slices.Clone(d.SharedNodes)
		d.Attributes, d.Env = cloneTable(d.Attributes), cloneTable(d.Env)
		d.Holders = slices.Clone(d.Holders)
		d.Topology.Links = maps.Clone(d.Topology.Links)
		if node := d.Topology.NUMANode; node != nil {
			d.Topology.NUMANode = new(*node)
		}
		clone.Devices[i] = d
	}
	return clone
}

// ParseInventory reads what a plug-in printed when it was given before: JSON,
// in which a missing section stays as it was, or Mesos' text for resources.
func ParseInventory(output []byte, before Inventory) (inv Inventory, err error) {
	text, err := strictjson.Text(output)
	if err != nil {
		return Inventory{}, fmt.Errorf("invalid inventory: %w", err)
	} else if text = bytes.TrimSpace(text); len(text) == 0 {
		return Inventory{}, errors.New(`it printed nothing: for no change print {"version":1}, and for no devices CLASS:{}`)
	}
	before = before.Clone()
	if text[0] != '{' && text[0] != '[' {
		inv, err = applyMesosText(string(text), before)
	} else if err = readFromPlugin(text, &inv); err == nil {
		inv.Devices = orList(inv.Devices, before.Devices)
		inv.Resources = orTable(inv.Resources, before.Resources)
		inv.Attributes = orTable(inv.Attributes, before.Attributes)
		inv.Env = orTable(inv.Env, before.Env)
	}
	if err == nil {
		err = inv.Check()
	}
	if err != nil {
		return Inventory{}, fmt.Errorf("invalid inventory: %.1000s", err.Error())
	}
	return inv, nil
}

func orTable[T any](table, fallback map[string]T) map[string]T {
	if table == nil {
		return fallback
	}
	return table
}

// ParsePreparation reads what a prepare step printed, which may be nothing.
func ParsePreparation(output []byte) (p Preparation, err error) {
	text, err := strictjson.Text(output)
	if len(bytes.TrimSpace(text)) > 0 {
		err = readFromPlugin(text, &p)
	}
	if err == nil {
		err = errors.Join(checkEnv(p.Env), checkPaths("nodes", p.Nodes))
	}
	if err != nil {
		return Preparation{}, fmt.Errorf("invalid preparation: %.1000s", err.Error())
	}
	return p, nil
}

// readFromPlugin says which side is behind when the versions differ.
func readFromPlugin[T any](output []byte, v *T) error {
	err := strictjson.Unmarshal(output, Version, v)
	if mismatch := new(strictjson.VersionError); errors.As(err, &mismatch) {
		if got, notNumber := strconv.Atoi(mismatch.Got); got > Version {
			return fmt.Errorf("the plug-in speaks version %d and Hotbay at most %d: upgrade Hotbay", got, Version)
		} else if notNumber == nil {
			return fmt.Errorf("the plug-in speaks version %d and Hotbay at least %d: upgrade the plug-in", got, Version)
		}
	}
	return err
}

// Check says what is wrong with the inventory, if anything.
func (inv Inventory) Check() error {
	if len(inv.Devices) > MaxDevices {
		return fmt.Errorf("too many devices: %d, and the limit is %d", len(inv.Devices), MaxDevices)
	} else if max(len(inv.Resources), len(inv.Attributes), len(inv.Env), len(inv.Problems)) > maxNames {
		return fmt.Errorf("too many resources, attributes, variables or problems: the limit is %d of each", maxNames)
	}
	for i, d := range inv.Devices {
		if err := d.check(); err != nil {
			return fmt.Errorf("devices[%d].%w", i, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(inv.Resources)) {
		if !validAttribute(name) {
			return fmt.Errorf("resources: %.80q cannot name a resource", name)
		} else if lower := strings.ToLower(name); lower != name && slices.Contains(standardResources, lower) {
			return fmt.Errorf("resources.%s: did you mean %s?", name, lower)
		} else if _, err := parseAmount(inv.Resources[name].String()); err != nil {
			return fmt.Errorf("resources.%s: %w", name, err)
		}
	}
	return errors.Join(checkAttributes(inv.Attributes), checkEnv(inv.Env), checkFigures(inv.Figures), checkInUse(inv.InUse))
}

func checkInUse(uses map[string]OutsideUse) error {
	if len(uses) > MaxDevices {
		return fmt.Errorf("in_use: it has %d devices, and the limit is %d", len(uses), MaxDevices)
	}
	for _, id := range slices.Sorted(maps.Keys(uses)) {
		if !ValidID(id) {
			return fmt.Errorf("in_use: %.80q is not a device's id", id)
		} else if uses[id].By == "" {
			return fmt.Errorf("in_use.%s.by: say who uses it", id)
		}
	}
	return nil
}

func (d Item) check() error {
	switch {
	case !ValidID(d.ID):
		return fmt.Errorf("id: %.80q is not an id: use only A-Za-z0-9._-", d.ID)
	case !ValidID(d.Class):
		return fmt.Errorf("class: %.80q is not a name: use only A-Za-z0-9._-", d.Class)
	case d.Shares < 0:
		return fmt.Errorf("shares: %d is negative", d.Shares)
	case d.Topology.NUMANode != nil && *d.Topology.NUMANode < 0:
		return errors.New("topology.numa_node: it is negative; leave it out if it is not known")
	}
	for _, id := range slices.Sorted(maps.Keys(d.Topology.Links)) {
		if rating := d.Topology.Links[id]; rating < 0 || rating > maxLink {
			return fmt.Errorf("topology.links.%s: %d is not from 0 to %d", id, rating, maxLink)
		}
	}
	return errors.Join(checkPaths("nodes", d.Nodes), checkPaths("shared_nodes", d.SharedNodes), checkAttributes(d.Attributes), checkEnv(d.Env))
}

func checkPaths(field string, paths []string) error {
	if i := slices.IndexFunc(paths, func(path string) bool { return !filepath.IsAbs(path) }); i >= 0 {
		return fmt.Errorf("%s: %.80q is not an absolute path", field, paths[i])
	}
	return nil
}

func checkAttributes(attributes map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		if !validAttribute(name) {
			return fmt.Errorf("attributes: %.80q cannot name an attribute: use only A-Za-z0-9._/-", name)
		}
	}
	return nil
}
