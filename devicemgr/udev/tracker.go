package udev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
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
	// dirs are its keys, sorted.
	dirs  []string
	cards map[string]*description
	// order has the same by id.
	order []*description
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

func byID(a, b *description) int {
	return cmp.Or(strings.Compare(a.device.ID, b.device.ID), strings.Compare(a.card, b.card))
}

// Track implements [devicemgr.Trackable].
func (c Class) Track() devicemgr.Tracker { return &tracker{class: c, root: hostSysfs()} }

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
		t.cardOf, t.dirs = map[string]string{}, nil
		t.cards, t.order = map[string]*description{}, nil
		t.described.Clear()
		t.readAll(sys)
	}
	if sys.err != nil {
		t.cardOf = nil
		return findings, fmt.Errorf("read sysfs: %w", sys.err)
	}
	findings.Devices = make([]devicemgr.Device, 0, len(t.cards))
	for _, card := range t.order {
		// A card has no node until its driver is bound, nor while it is pulled.
		if len(card.device.Nodes) > 0 {
			findings.Devices = append(findings.Devices, card.device)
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
	known, found := stored.(*description)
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
	suspects := maps.Clone(changed)
	for root := range changed {
		stale := slices.Collect(lineage(root))
		for _, dir := range t.within(root) {
			suspects[dir] = true
			stale = append(stale, t.cardOf[dir])
		}
		for _, card := range stale {
			for _, dir := range t.drop(card) {
				suspects[dir] = true
			}
		}
	}
	var present []string
	for dir := range suspects {
		if i, known := slices.BinarySearch(t.dirs, dir); known {
			t.dirs = slices.Delete(t.dirs, i, i+1)
			delete(t.cardOf, dir)
		}
		if sys.isIn(t.class.Subsystem, dir) {
			present = append(present, dir)
		}
	}
	return present
}

// within returns the known devices at or below a folder.
func (t *tracker) within(root string) (dirs []string) {
	i, _ := slices.BinarySearch(t.dirs, root)
	for ; i < len(t.dirs) && strings.HasPrefix(t.dirs[i], root); i++ {
		if isWithin(t.dirs[i], root) {
			dirs = append(dirs, t.dirs[i])
		}
	}
	return dirs
}

// read adds devices that are not known, and describes each card that has one of them.
func (t *tracker) read(sys *sysfs, dirs []string) {
	members := map[string][]string{}
	for _, dir := range dirs {
		i, known := slices.BinarySearch(t.dirs, dir)
		if known {
			continue
		}
		t.dirs = slices.Insert(t.dirs, i, dir)
		t.cardOf[dir] = ""
		if t.class.matches(sys, dir) {
			card := t.class.cardOf(sys, dir)
			t.cardOf[dir] = card
			members[card] = slices.Concat(members[card], t.drop(card), []string{dir})
		}
	}
	for card, dirs := range members {
		d := &description{card, dirs, t.class.describe(sys, card, dirs)}
		t.cards[card] = d
		t.described.Store(d.device.Instance, d)
		i, _ := slices.BinarySearchFunc(t.order, d, byID)
		t.order = slices.Insert(t.order, i, d)
	}
}

// drop returns the members of the card, if it was described.
func (t *tracker) drop(card string) (members []string) {
	d := t.cards[card]
	if d == nil {
		return nil
	}
	i, _ := slices.BinarySearchFunc(t.order, d, byID)
	t.order = slices.Delete(t.order, i, i+1)
	t.described.Delete(d.device.Instance)
	delete(t.cards, card)
	return d.members
}

func isWithin(dir, root string) bool {
	rest, ok := strings.CutPrefix(dir, root)
	return ok && (rest == "" || rest[0] == '/')
}
