package udev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/internal/uevent"
)

// mostChanges is how many devices may have events before all are read again.
const mostChanges = 1000

const eventCount = "kernel/uevent_seqnum"

// tracker keeps what it has read of a class, and reads again where events point.
type tracker struct {
	class Class
	root  fs.FS
	// cardOf has every device of the subsystem, with "" for one that does not match.
	// It is nil when all must be read again.
	cardOf map[string]string
	cards  map[string]devicemgr.Device
	// order has the cards by id.
	order []place
	// basis has the files whose values the latest read of all has rested on, and the
	// kernel's count of uevents from before that.
	basis map[string]attr

	// described has a description for each of cards, by instance. Unlike the above, it is read during scans.
	described sync.Map

	mu sync.Mutex
	// changed are the devices that have had events. It is nil if some are not known.
	changed map[string]bool
}

// description is a card with what it was read from.
type description struct {
	card    string
	members []string
	device  devicemgr.Device
}

type place struct{ id, card string }

func byID(a, b place) int {
	return cmp.Or(strings.Compare(a.id, b.id), strings.Compare(a.card, b.card))
}

// Track implements [devicemgr.Trackable].
func (c Class) Track() devicemgr.Tracker { return &tracker{class: c, root: os.DirFS("/sys")} }

func (t *tracker) Watch(ctx context.Context, hint func()) error {
	defer t.lose()
	return uevent.Watch(ctx, func(event uevent.Event) bool {
		t.note(event)
		if t.class.concerns(event) {
			hint()
		}
		return false // hinted above, so the next function runs only at the start and after lost events
	}, func() {
		t.lose()
		hint()
	})
}

func (t *tracker) note(event uevent.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A move takes along the devices below, which get no event.
	if event.Get("ACTION") == "move" || len(t.changed) >= mostChanges {
		t.changed = nil
	} else if t.changed != nil {
		t.changed[strings.TrimPrefix(event.Get("DEVPATH"), "/")] = true
	}
}

func (t *tracker) lose() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changed = nil
}

func (t *tracker) Scan(ctx context.Context) (devicemgr.Findings, error) {
	t.cardOf = nil
	return t.Refresh(ctx)
}

func (t *tracker) Refresh(context.Context) (findings devicemgr.Findings, err error) {
	t.mu.Lock()
	changed := t.changed
	t.changed = map[string]bool{}
	t.mu.Unlock()

	sys := newSysfs(t.root)
	if changed != nil && t.cardOf != nil {
		t.read(sys, t.forget(sys, changed))
	} else if err := t.class.Check(); err != nil {
		return findings, err
	} else if _, err := fs.Stat(t.root, "devices"); err != nil {
		t.cardOf = nil
		return findings, fmt.Errorf("sysfs is not mounted: %w", err)
	} else {
		t.cardOf, t.cards, t.order = map[string]string{}, map[string]devicemgr.Device{}, nil
		t.described.Clear()
		t.readAll(sys)
	}
	if sys.err != nil {
		t.cardOf = nil
		return findings, fmt.Errorf("read sysfs: %w", sys.err)
	}
	findings.Devices = make([]devicemgr.Device, 0, len(t.cards))
	for _, p := range t.order {
		// A card has no node until its driver is bound, nor while it is pulled.
		if d := t.cards[p.card]; len(d.Nodes) > 0 {
			findings.Devices = append(findings.Devices, d)
		}
	}
	return findings, nil
}

func (t *tracker) readAll(sys *sysfs) {
	count, _ := newSysfs(t.root).attr(eventCount, "")
	t.read(sys, sys.subsystemDevices(t.class.Subsystem))
	t.basis = map[string]attr{eventCount: {value: count}}
	for file, a := range sys.attrs {
		// Devices, nodes and their files come and go only with a uevent.
		if path.Base(file) != "uevent" && !errors.Is(a.err, fs.ErrNotExist) {
			t.basis[file] = a
		}
	}
}

// Unchanged implements [devicemgr.Quiescent]. If the kernel has sent no uevent to anybody, none
// was lost, and only the attributes need reading, which can change without one.
func (t *tracker) Unchanged() bool {
	sys := newSysfs(t.root)
	for file, before := range t.basis {
		if value, err := sys.attr(file, ""); value != before.value || (err == nil) != (before.err == nil) {
			return false
		}
	}
	return t.cardOf != nil
}

// Confirms implements [devicemgr.Confirmer].
func (t *tracker) Confirms(instance string) bool {
	stored, _ := t.described.Load(instance)
	known, found := stored.(description)
	if !found || len(known.device.Nodes) == 0 {
		return false
	}
	sys := newSysfs(t.root)
	for _, dir := range known.members {
		if !sys.isIn(t.class.Subsystem, dir) || !t.class.matches(sys, dir) {
			return false
		}
	}
	return reflect.DeepEqual(t.class.describe(sys, known.card, known.members), known.device) && sys.err == nil
}

// forget drops the devices at or below a change, and the cards that have a change
// anywhere on them. It returns the devices of the subsystem that are there now.
func (t *tracker) forget(sys *sysfs, changed map[string]bool) []string {
	suspects, stale := maps.Clone(changed), map[string]bool{}
	for dir := range changed {
		for above := range lineage(dir) {
			stale[above] = true
		}
	}
	roots := slices.Collect(maps.Keys(changed))
	for dir, card := range t.cardOf {
		if stale[card] || slices.ContainsFunc(roots, func(root string) bool { return isWithin(dir, root) }) {
			suspects[dir] = true
			delete(t.cardOf, dir)
			t.drop(card)
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(suspects)), func(dir string) bool { return !sys.isIn(t.class.Subsystem, dir) })
}

// read adds devices, and describes each card that lacks a description or has gained one of them.
func (t *tracker) read(sys *sysfs, dirs []string) {
	for _, dir := range dirs {
		t.cardOf[dir] = ""
		if t.class.matches(sys, dir) {
			t.cardOf[dir] = t.class.cardOf(sys, dir)
			t.drop(t.cardOf[dir])
		}
	}
	members := map[string][]string{}
	for dir, card := range t.cardOf {
		if _, described := t.cards[card]; card != "" && !described {
			members[card] = append(members[card], dir)
		}
	}
	for card, dirs := range members {
		t.cards[card] = t.class.describe(sys, card, dirs)
		t.described.Store(t.cards[card].Instance, description{card, dirs, t.cards[card]})
		p := place{t.cards[card].ID, card}
		i, _ := slices.BinarySearchFunc(t.order, p, byID)
		t.order = slices.Insert(t.order, i, p)
	}
}

func (t *tracker) drop(card string) {
	if i, found := slices.BinarySearchFunc(t.order, place{t.cards[card].ID, card}, byID); found {
		t.order = slices.Delete(t.order, i, i+1)
	}
	t.described.Delete(t.cards[card].Instance)
	delete(t.cards, card)
}

func isWithin(dir, root string) bool {
	rest, ok := strings.CutPrefix(dir, root)
	return ok && (rest == "" || rest[0] == '/')
}
