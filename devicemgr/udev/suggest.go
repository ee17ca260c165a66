package udev

import (
	"context"
	"io/fs"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/uevent"
)

const (
	// A card's nodes come one by one. A disk's are seconds behind its USB device.
	quietTime, driverTime = time.Second, 4 * time.Second
	longestArrival        = 10 * time.Second
)

// Arrival has the ways to describe what has been plugged in. None has a name yet.
type Arrival struct {
	Kits []KitSuggestion
	// Classes has one for each kind of card.
	Classes []Class
}

// Suggest is [Await] without the kits.
func Suggest(ctx context.Context, listening func()) ([]Class, error) {
	arrival, err := Await(ctx, listening)
	return arrival.Classes, err
}

// Await returns when cards have been plugged in. It calls listening once it would see one.
func Await(ctx context.Context, listening func()) (Arrival, error) {
	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	type nodeEvent struct{ action, dir, product string }
	events, failed := make(chan nodeEvent), make(chan error, 1)
	watching.Go(func() {
		failed <- uevent.Watch(ctx, func(event uevent.Event) bool {
			if event.Get("MAJOR") != "" {
				select {
				case events <- nodeEvent{event.Get("ACTION"), strings.TrimPrefix(event.Get("DEVPATH"), "/"), event.Get("PRODUCT")}:
				case <-ctx.Done():
				}
			}
			return false
		}, sync.OnceFunc(listening))
	})

	root := hostSysfs()
	var dirs []string
	makes := map[string][]string{}
	var began time.Time
	var settled <-chan time.Time
	for {
		select {
		case err := <-failed:
			return Arrival{}, err
		case event := <-events:
			if kind := makeOf(event.product); event.product != "" && !slices.Contains(makes[event.dir], kind) {
				makes[event.dir] = append(makes[event.dir], kind)
			}
			if event.action != "add" {
				continue
			}
			dirs = append(dirs, event.dir)
			if len(dirs) == 1 {
				began = time.Now()
			}
			pause := quietTime
			if isUSB(newSysfs(root), event.dir) {
				pause = driverTime
			}
			settled = time.After(min(pause, longestArrival-time.Since(began)))
		case <-settled:
			if classes := suggest(root, dirs); classes != nil {
				return Arrival{suggestKits(newSysfs(root), makes), classes}, nil
			}
			dirs = nil
		}
	}
}

// suggest takes devices that have a node. It passes over hubs, and what has gone again.
func suggest(root fs.FS, dirs []string) (classes []Class) {
	sys, best := newSysfs(root), map[string]string{}
	for _, dir := range dirs {
		card := Class{}.cardOf(sys, dir)
		if kind, _ := sys.attr(card, "bDeviceClass"); kind == hubClass || sys.subsystem(dir) == "." {
			continue
		}
		if best[card] == "" || usefulness(sys.subsystem(dir)) > usefulness(sys.subsystem(best[card])) {
			best[card] = dir
		}
	}
	for _, card := range slices.Sorted(maps.Keys(best)) {
		class := Class{Subsystem: sys.subsystem(best[card]), Attrs: makeAndModel(sys, card)}
		if name := path.Base(best[card]); class.Attrs == nil {
			class.Kernel = literal(name)
			if stem := strings.TrimRight(name, "0123456789"); stem != name && api.ValidID(stem) {
				class.Kernel = stem + "[0-9]*"
			}
		}
		if !slices.ContainsFunc(classes, func(other Class) bool { return reflect.DeepEqual(class, other) }) {
			classes = append(classes, class)
		}
	}
	return classes
}

// usefulness ranks the subsystems that one card may have nodes in. Others get 0.
func usefulness(subsystem string) int {
	return map[string]int{"usb": -2, "bsg": -1, "scsi_generic": -1, "input": -1, "hidraw": 1, "block": 2, "tty": 3}[subsystem]
}

// makeAndModel is nil for a card that does not tell, as a virtual one.
func makeAndModel(sys *sysfs, card string) map[string]string {
	for dir := range lineage(card) {
		for _, names := range [][2]string{{"idVendor", "idProduct"}, {"vendor", "model"}, {"vendor", "device"}} {
			vendor, _ := sys.attr(dir, names[0])
			if model, _ := sys.attr(dir, names[1]); vendor != "" && model != "" {
				return map[string]string{names[0]: literal(vendor), names[1]: literal(model)}
			}
		}
	}
	return nil
}

// literal is a pattern for the text. No pattern can name a bar, so any character stands in.
var literal = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[!", `\[\!`, "[", `\[`, "|", "?").Replace
