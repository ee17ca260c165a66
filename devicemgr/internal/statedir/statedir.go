// Package statedir is a registry's access to the state folder, which has what outlives
// a reboot: cordons, reservations, reclaims, and the ids and records of cards.
//
// The folder may be on a disk or a mount that hangs. So it is never touched under
// the lock: decisions are made from the latest view, and nothing is granted while a
// read is overdue.
package statedir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/devicemgr/internal/namestore"
	"github.com/hotbay/hotbay/devicemgr/internal/records"
	"github.com/hotbay/hotbay/devicemgr/internal/reservationstore"
	"github.com/hotbay/hotbay/internal/leaf/lane"
	"github.com/hotbay/hotbay/internal/leaf/pathwatch"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// stallAfter is when a read or a write is overdue.
const stallAfter = 5 * time.Second

// View is the state folder at one moment. It is never modified.
type View struct {
	reservationstore.View
	Cordons Cordons
	Records records.View
	// Keepers are as they were at the first read that went well.
	Keepers ledger.Keepers
	// Twins are by id. NameProblems are those of the files of keepers and twins.
	Twins        map[string]namestore.Twin
	NameProblems []error
}

// Change is a write to the reservations and reclaims, or nil for none.
type Change func(reservationstore.Folder) error

// Dir is one state folder.
type Dir struct {
	// Path is "" if there is none.
	Path string
	// A frozen disk can still be read, so writes have a lane of their own.
	Reads, Writes *lane.Lane
	// Background has the writes that nobody waits for.
	Background *lane.Queue

	monitor *monitor.Monitor
	onRead  func()
	hints   chan struct{}
	// failing is true if the latest read has met an error, whose end causes no event.
	failing atomic.Bool
	// last belongs to the lane of reads.
	last *View

	// The lock guards these.
	view          View
	backgroundErr error
}

// New returns a folder that has yet to be read. It calls onRead, under the lock,
// whenever its view has changed.
func New(path string, m *monitor.Monitor, onRead func()) *Dir {
	d := &Dir{
		Path: path, monitor: m, onRead: onRead, hints: make(chan struct{}, 1),
		Reads:      lane.New(stallAfter, func() { m.UpdateIfOpen(func() {}) }),
		Writes:     lane.New(stallAfter, func() {}),
		Background: lane.NewQueue(lane.New(stallAfter, func() {})),
	}
	m.OnSignal(d.hints, func() error {
		err := d.Read(m.Context)
		if err == nil && d.failing.Load() {
			return errors.New("the cordons cannot be read")
		}
		return err
	})
	m.OnSignal(d.Background.Added, func() error {
		err := d.explain(d.Background.Run())
		_ = d.Read(m.Context) // reports show a stall
		m.Update(func() { d.backgroundErr = err })
		return err
	})
	return d
}

// View returns the latest view. The caller holds the lock.
func (d *Dir) View() *View { return &d.view }

// BackgroundErr is why writes in the background are failing. The caller holds the lock.
func (d *Dir) BackgroundErr() error { return d.backgroundErr }

// Hint asks for a read that nobody waits for.
func (d *Dir) Hint() { wake.Signal(d.hints) }

// Read returns once the view is newer than the call.
func (d *Dir) Read(ctx context.Context) error {
	if d.Path == "" {
		return nil
	}
	return d.explain(d.Reads.Do(ctx, func() error {
		view := d.load()
		d.failing.Store(view.Cordons.Err != nil)
		if view.Cordons.Err != nil {
			d.Hint()
		}
		if !reflect.DeepEqual(d.last, &view) {
			d.last = &view
			d.monitor.UpdateIfOpen(func() {
				d.view = view
				d.onRead()
			})
		}
		return nil
	}))
}

func (d *Dir) load() View {
	view := View{Cordons: readCordons(d.Path), View: reservationstore.In(d.Path).Read()}
	view.Records = records.Read(d.Path, cmp.Or(d.last, new(View)).Records)
	view.Twins, view.NameProblems = namestore.Folder(d.Path).Twins()
	if d.last != nil && d.last.Cordons.Err == nil {
		view.Keepers = d.last.Keepers
	} else {
		view.Keepers = namestore.Folder(d.Path).Keepers()
	}
	return view
}

// Write returns once the view has the change.
func (d *Dir) Write(ctx context.Context, change Change) error {
	err := d.Writes.Do(ctx, func() error { return change(reservationstore.In(d.Path)) })
	_ = d.Read(ctx) // reports show a stall
	return d.explain(err)
}

// UpdateRecords returns once the view has the change.
func (d *Dir) UpdateRecords(ctx context.Context, change func(records.Table) error) error {
	if d.Path == "" {
		return errors.New("there is no state folder")
	}
	return d.Write(ctx, func(reservationstore.Folder) error { return records.Update(ctx, d.Path, change) })
}

// Stall is why the latest view may be out of date, or nil.
func (d *Dir) Stall() error {
	if d.Reads.Stalled() {
		return d.explain(lane.ErrStalled)
	}
	return nil
}

func (d *Dir) explain(err error) error {
	if errors.Is(err, lane.ErrStalled) {
		return fmt.Errorf("the state folder %s is stalled: %w", d.Path, err)
	}
	return err
}

// Watch keeps reports and evictions prompt, until ctx ends. Each claim reads the
// folder itself, and so does each poll of the ledger.
func (d *Dir) Watch(ctx context.Context) {
	dir, err := filepath.Abs(d.Path)
	if err != nil || d.Path == "" {
		return
	}
	cordons := pathwatch.Literal(CordonDir(dir))
	reservations := pathwatch.Literal(string(reservationstore.In(dir)))
	twins := pathwatch.Literal(namestore.Folder(dir).TwinsDir())
	// An id may start with a dot, which * skips.
	patterns := []string{
		cordons + "/*", cordons + "/.*" + cordonSuffix,
		reservations + "/*.*", reservations + "/.*.reservation", reservations + "/.*.reclaim",
		twins + "/*", twins + "/.*.json", pathwatch.Literal(records.Path(dir)),
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = pathwatch.WatchNames(ctx, patterns, d.Hint) // the polls remain
	}()
	// A watch cannot be ended while it is setting itself up on a stalled folder.
	<-ctx.Done()
	monitor.WaitAll(context.Background(), time.Second, ended)
}

// Close gives what is under way, or has yet to be written, a last chance.
func (d *Dir) Close() {
	_ = d.Background.Run() // the next registry comes to the same writes
	d.Writes.Wait()
	d.Reads.Wait()
}
