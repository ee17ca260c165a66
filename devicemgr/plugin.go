package devicemgr

import (
	"context"
	"time"

	"github.com/hotbay/hotbay/api"
)

// Plugin is one step of discovery. It may also be a [Watcher], a [Preparer] and
// a [Releaser].
type Plugin interface {
	// Discover is given the inventory so far, which is its own to change, and
	// returns it as it should be. It is never called twice at once.
	Discover(ctx context.Context, sofar api.Inventory) (api.Inventory, error)
}

// Preparer makes a device ready for a task. It is called for the devices on
// which it has set [api.Item.Prepare].
type Preparer interface {
	Prepare(ctx context.Context, use api.Use) (api.Preparation, error)
}

// Releaser cleans a device after a task, whether or not that ever started. It is
// called for the devices on which it has set [api.Item.Release], until it
// succeeds, and perhaps again if the executor dies.
type Releaser interface {
	Release(ctx context.Context, use api.Use) error
}

// Chain is how a registry finds things: the host's cpus and mem, then the
// classes, then the steps in order.
type Chain struct {
	Classes map[string]Class
	Steps   []Step
	// Labels are by device id.
	Labels map[string]Label
}

// Label is what the operator says of one device. One that has a name is reported as missing
// while it is not plugged in.
type Label struct {
	// Name must be valid as an id, and no other device's name or id.
	Name string
	// Attributes replace those that discovery has found.
	Attributes map[string]string
}

// Class is a kind of device that tasks ask for by name.
type Class struct {
	// Source may be nil, for a class whose devices come from a step.
	Source Source
	// Shares is how many tasks may hold each device at once. The default is 1.
	Shares int
	// ReplugWait is for the requests that have none.
	ReplugWait time.Duration
	// Spread gives a task the device that was last used earliest.
	Spread bool

	// The rest needs a state folder: see [Upkeep].

	// Check may be nil.
	Check *Check
	// MaxFailures, if set, is after how many failed tasks in a row a device is cordoned,
	// provided that the same work succeeds on another. It implies Spread.
	MaxFailures int
	// Power may be nil.
	Power Switch
}

// Step is a plug-in in a chain.
type Step struct {
	// Name is unique in the chain. The ledger stores it for the release step, so
	// it must be the same for every executor on the host.
	Name   string
	Plugin Plugin
	// Settings is any text that differs whenever Plugin would. While it and the
	// other fields stay the same, a new chain keeps the plug-in that is running.
	Settings string

	// Classes are those that the plug-in adds to or decides about. A new device
	// of one is withheld until the plug-in has seen it, however long that takes.
	Classes []string
	// Independent marks a plug-in that only adds. It is given an empty
	// inventory, and need not run again when an earlier step's changes.
	Independent bool

	// Interval is the time between runs. The default is 30 seconds.
	Interval time.Duration
	// Timeout bounds Discover. The default is 10 seconds.
	Timeout time.Duration
	// StepTimeout bounds Prepare and Release. The default is 5 minutes.
	StepTimeout time.Duration
}

// Stage is the inventory after one step of the chain.
type Stage struct {
	// Step is "host", "class NAME" or "plug-in NAME".
	Step      string
	Inventory api.Inventory
	// Err is why the step is failing. Its last good output then stands.
	Err error
}
