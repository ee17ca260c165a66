package testbed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Rack makes cards of the class "card". It is not safe for concurrent use.
type Rack interface {
	// Class is the rule that finds them, as one line of YAML.
	Class() string
	// Plug puts the card with that serial number into a free bay.
	Plug(bay int, serial byte) (Card, error)
	// Pull takes a card out, even while it is open.
	Pull(Card) error
	// Close removes all that the rack has made.
	Close() error
}

// Card is a card that is plugged in.
type Card struct {
	// ID is Hotbay's name for it, unless it has a twin.
	ID   string
	Port string
	// Node is its path on the host.
	Node string
}

// standInRack needs no privileges. Its cards are links to pseudo-terminals,
// which are device nodes that anyone can make.
type standInRack struct {
	dir     string
	masters []*os.File
}

// NewStandInRack returns a rack whose cards appear in dir, once it has any.
func NewStandInRack(dir string) Rack { return &standInRack{dir: dir} }

func (r *standInRack) Class() string { return fmt.Sprintf("glob: %q", r.dir+"/*") }

func (r *standInRack) Plug(_ int, serial byte) (Card, error) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return Card{}, err
	}
	r.masters = append(r.masters, master)
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	if err = errors.Join(err, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0)); err != nil {
		return Card{}, fmt.Errorf("make a pseudo-terminal: %w", err)
	}
	id := fmt.Sprintf("card-%d", serial)
	card := Card{ID: id, Node: filepath.Join(r.dir, id)}
	if err := os.MkdirAll(r.dir, 0o755); err != nil {
		return Card{}, err
	}
	return card, os.Symlink(fmt.Sprintf("/dev/pts/%d", number), card.Node)
}

func (r *standInRack) Pull(card Card) error { return os.Remove(card.Node) }

func (r *standInRack) Close() error {
	err := os.RemoveAll(r.dir)
	for _, master := range r.masters {
		err = errors.Join(err, master.Close())
	}
	return err
}

// configText leaves the host's real GPUs alone.
const configText = `run_dir: %q
state_dir: %q
isolation: %s
classes:
  card:
    %s
plugins: [{builtin: nvidia, enabled: false}]
`

// WriteConfig writes, in dir, the config of a host that has only that rack, and
// returns its path.
func WriteConfig(dir string, rack Rack, isolated bool) (string, error) {
	isolation := "none"
	if isolated {
		isolation = "cgroups"
	}
	path := filepath.Join(dir, "config.yaml")
	return path, os.WriteFile(path, fmt.Appendf(nil, configText, filepath.Join(dir, "run"), filepath.Join(dir, "state"), isolation, rack.Class()), 0o644)
}
