package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/internal/runner/sandbox"
)

const simBays = 4

// simHost is a host with its agent. Slurm runs jobs on "slurms". The cards of "lent"
// are the role lab's.
type simHost struct {
	*world
	name  string
	cards [simBays]*simCard
	// pulled is the last step at which the card with each number was.
	pulled map[uint32]int
	// slurms are the numbers that Slurm's jobs have.
	slurms map[uint32]bool
	// dirty says which task has used a device since it was last wiped.
	dirty  map[string]string
	groups []*simGroup
	// fault is "", or the part that fails.
	fault string

	down      bool
	executors []*simExecutor
}

type simCard struct {
	serial, instance int
	number           uint32
}

func newSimHost(w *world, name string) *simHost {
	h := &simHost{world: w, name: name, pulled: map[uint32]int{}, slurms: map[uint32]bool{}, dirty: map[string]string{}}
	h.plug()
	h.plug()
	return h
}

func (h *simHost) plug() { h.plugIn(h.IntN(2 * simBays)) }

// plugIn gives the card the lowest free number, as the kernel does. It may be a twin.
func (h *simHost) plugIn(serial int) {
	bay, number := h.IntN(simBays), uint32(0)
	for slices.ContainsFunc(h.cards[:], func(c *simCard) bool { return c != nil && c.number == number }) {
		number++
	}
	if h.cards[bay] == nil {
		h.counts["plug"]++
		h.cards[bay] = &simCard{serial, h.counts["plug"], number}
		h.note("%s: card s%d is plugged into bay %d as number %d", h.name, serial, bay, number)
	}
}

func (h *simHost) pull() { h.pullFrom(h.IntN(simBays)) }

func (h *simHost) pullFrom(bay int) {
	if c := h.cards[bay]; c != nil {
		h.cards[bay], h.pulled[c.number] = nil, h.step
		h.note("%s: card s%d is pulled from bay %d", h.name, c.serial, bay)
	}
}

func (h *simHost) replug() {
	bay := h.IntN(simBays)
	if c := h.cards[bay]; c != nil {
		h.pullFrom(bay)
		h.plugIn(c.serial)
	}
}

// hint tells one executor to look. So each hears of a change at a time of its own, or never.
func (h *simHost) hint() {
	if e, ok := oneOf(h.world, h.executors); ok && e.hint != nil {
		e.hint()
	}
}

func (h *simHost) spoilOrMend() {
	if h.fault = ""; h.oneIn(3) {
		h.fault, _ = oneOf(h.world, []string{"scan", "discovery", "hang", "prepare", "release", "kill"})
	}
	h.note("%s: the fault is %q", h.name, h.fault)
}

// slurmJob starts or ends one. A placeholder would keep it off what is in the ledger.
func (h *simHost) slurmJob() func() {
	number := uint32(h.IntN(simBays))
	files, _ := filepath.Glob(filepath.Join(h.dir, h.name, "run/ledger/*.json"))
	fenced := slices.ContainsFunc(files, func(path string) bool {
		data, _ := os.ReadFile(path)
		return strings.Contains(string(data), fmt.Sprintf(`"char 188:%d"`, number))
	})
	if h.name != "slurms" || fenced {
		return nil
	} else if h.slurms[number] = !h.slurms[number]; h.slurms[number] {
		h.counts["Slurm job"]++
	}
	h.note("%s: Slurm has %v", h.name, h.slurms)
	return h.tellOfSlurm()
}

func (h *simHost) tellOfSlurm() func() {
	held := maps.Clone(h.slurms)
	verdict := func(d api.Device) (api.State, string) {
		for number, taken := range held {
			if taken && slices.Contains(d.Nodes, fmt.Sprint("/dev/card", number)) {
				return api.Slurm, "a job has it"
			}
		}
		return api.Free, ""
	}
	registries := h.registries()
	return func() {
		for _, r := range registries {
			r.SetSlurm(api.SlurmLoad{}, verdict, verdict) //nolint:staticcheck // the test stands in for package slurm
		}
	}
}

func (h *simHost) registries() (all []*devicemgr.Registry) {
	for _, e := range h.executors {
		if e.registry != nil {
			all = append(all, e.registry)
		}
	}
	return all
}

// evict is hotbay reclaim.
func (h *simHost) evict() func() {
	r, ok := oneOf(h.world, h.registries())
	if !ok || h.name != "lent" {
		return nil
	}
	id := fmt.Sprint("by-hand-", h.step)
	h.note("%s: all is reclaimed", h.name)
	return func() {
		if _, err := r.ReclaimAll(context.Background(), id, []string{"labs"}, time.Second); err != nil {
			h.t.Error(err)
		}
	}
}

// mend is a turn of a host on which all goes well.
func (h *simHost) mend() func() {
	for h.fault, h.down = "", false; slices.ContainsFunc(h.groups, (*simGroup).mayExit); {
		h.exit()
	}
	for slices.Contains(h.cards[:], nil) {
		h.plugIn(100 + h.counts["plug"])
	}
	for _, e := range h.executors {
		for e.stream != nil && len(e.queue) > 0 {
			e.deliver()
		}
	}
	if len(h.slurms) == 0 {
		return nil
	}
	clear(h.slurms)
	return h.tellOfSlurm()
}

func (h *simHost) check() {
	numbers, ids := map[uint32]*simGroup{}, map[string]*simGroup{}
	for _, g := range h.groups {
		for _, d := range g.devices {
			if other := numbers[d.Minor]; other != nil {
				h.broken("rule 1: %s and %s may both open number %d", other, g, d.Minor)
			} else if numbers[d.Minor] = g; h.slurms[d.Minor] {
				h.broken("rule 1: %s may open number %d, which Slurm has", g, d.Minor)
			}
		}
		for _, id := range g.ids {
			if other := ids[id]; other != nil && g.alive {
				h.broken("rule 1: %s and %s both have %s", other, g, id)
			} else if g.alive {
				ids[id] = g
			}
		}
	}
}

// Scan, Watch and the plug-in's steps are those of one executor.
func (e *simExecutor) Scan(context.Context) (found devicemgr.Findings, _ error) {
	e.Lock()
	defer e.Unlock()
	if e.fault == "scan" {
		return found, errors.New("sysfs cannot be read")
	}
	e.scanned = e.step
	for bay, c := range e.cards {
		if c != nil {
			node := devicemgr.Node{Name: "node", Path: fmt.Sprint("/dev/card", c.number), Major: 188, Minor: c.number}
			found.Devices = append(found.Devices, devicemgr.Device{ID: fmt.Sprint("s", c.serial), Port: fmt.Sprint(bay), Instance: fmt.Sprint(c.instance), Nodes: []devicemgr.Node{node}})
		}
	}
	return found, nil
}

func (e *simExecutor) Watch(ctx context.Context, hint func()) error {
	e.Lock()
	e.hint = hint
	e.Unlock()
	hint()
	<-ctx.Done()
	return ctx.Err()
}

// wiper is a plug-in that wants every card prepared and wiped.
type wiper struct{ e *simExecutor }

// work takes a while, and fails if that part is at fault.
func (w wiper) work(ctx context.Context, part string, done func()) error {
	e := w.e
	e.Lock()
	d := time.Duration(e.IntN(3)*e.IntN(200)) * time.Millisecond
	if part == "discovery" && e.fault == "hang" {
		d = time.Hour
	}
	e.Unlock()
	select {
	case <-time.After(d):
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	e.Lock()
	defer e.Unlock()
	if e.fault == part || e.dead || part == "prepare" && e.oneIn(20) {
		return errors.New("the wiper is broken")
	}
	done()
	return nil
}

func (w wiper) Discover(ctx context.Context, sofar api.Inventory) (api.Inventory, error) {
	for i := range sofar.Devices {
		sofar.Devices[i].Prepare, sofar.Devices[i].Release = true, true
	}
	return sofar, w.work(ctx, "discovery", func() {})
}

func (w wiper) Prepare(ctx context.Context, _ api.Use) (api.Preparation, error) {
	return api.Preparation{}, w.work(ctx, "prepare", func() {})
}

func (w wiper) Release(ctx context.Context, use api.Use) error {
	return w.work(ctx, "release", func() {
		for _, g := range w.e.groups {
			if g.alive && slices.Contains(g.ids, use.Device.ID) {
				w.e.broken("rule 3: %s is wiped under %s", use.Device.ID, g)
			}
		}
		w.e.note("%s: %s is wiped", w.e, use.Device.ID)
		delete(w.e.dirty, use.Device.ID)
	})
}

// reap is what another executor does about a dead one's processes.
func (h *simHost) reap(_ context.Context, ref string) error {
	h.Lock()
	defer h.Unlock()
	for _, g := range slices.Clone(h.groups) {
		if g.e.String() == ref && !g.destroy() {
			return errors.New("a process cannot be killed")
		}
	}
	return nil
}

// simGroup is a cgroup, and the one process in it. Once its executor is dead, what
// that still calls has no effect.
type simGroup struct {
	e       *simExecutor
	task    *simTask
	devices []cgroup.Device
	// ids and numbers are all that it has ever been granted.
	ids     []string
	numbers []uint32
	alive   bool
	// stubborn ignores SIGTERM.
	stubborn bool
	// stuck is how long it outlasts the first SIGKILL, which came at killed.
	stuck  time.Duration
	killed time.Time
	done   chan struct{}
	status syscall.WaitStatus
}

func (g *simGroup) String() string {
	if g.task == nil {
		return "a task to be of " + g.e.String()
	}
	return g.task.id()
}

func (e *simExecutor) Enforces() cgroup.Enforcement {
	return cgroup.Enforcement{Devices: true, CPU: true, Memory: true, Pids: true}
}

func (e *simExecutor) Expect() {}

func (e *simExecutor) MakeFolder(context.Context, string, cgroup.User, func(error)) (*sandbox.Folder, error) {
	return new(sandbox.Folder), nil
}

func (g *simGroup) RestoreDevices() error { return nil }

func (e *simExecutor) NewGroup(cgroup.User, cgroup.Limits) (runner.Group, error) {
	e.Lock()
	defer e.Unlock()
	g := &simGroup{e: e, done: make(chan struct{}), stubborn: e.oneIn(2)}
	if e.oneIn(5) {
		g.stuck = runner.KillTimeout + 3*time.Second
	}
	if !e.dead {
		e.groups = append(e.groups, g)
	}
	return g, nil
}

func (g *simGroup) SetDevices(devices []cgroup.Device) error {
	g.e.Lock()
	defer g.e.Unlock()
	if g.e.dead {
		return nil
	}
	g.devices = devices
	for _, d := range devices {
		if g.numbers = append(g.numbers, d.Minor); !slices.Contains(g.ids, path.Dir(d.Name)) {
			g.ids = append(g.ids, path.Dir(d.Name))
		}
	}
	g.e.note("%s may open %v", g, devices)
	g.e.check()
	return nil
}

func (g *simGroup) Start(_ context.Context, command cgroup.Command) (runner.Process, error) {
	e := g.e
	e.Lock()
	defer e.Unlock()
	if e.dead {
		return nil, errors.New("dead")
	}
	t := e.tasks[command.Args[1]]
	for _, other := range e.hosts {
		if i := slices.IndexFunc(other.groups, func(g *simGroup) bool { return g.alive && g.task.job == t.job && !g.e.dead && !g.task.state.Terminal() }); i >= 0 {
			e.broken("%s starts beside %s, of the same job", t.id(), other.groups[i])
		}
	}
	g.task, g.alive, t.group = t, true, g
	e.counts["started"]++
	if e.faultless {
		e.counts["started with no fault"]++
	}
	e.note("%s starts with %q", g, g.ids)
	if len(g.ids) != t.job.cards {
		e.broken("rule 2: %s has %q, and has asked for %d", g, g.ids, t.job.cards)
	} else if e.name == "lent" && len(g.ids) > 0 && t.job.role != "lab" && !t.job.spec.BestEffort {
		e.broken("%s has a card that is reserved for others", g)
	}
	for _, id := range g.ids {
		if e.dirty[id] != "" {
			e.broken("rule 3: %s gets %s, which has not been wiped after %s", g, id, e.dirty[id])
		}
		e.dirty[id] = t.id()
	}
	return g, nil
}

func (g *simGroup) end(status syscall.WaitStatus) {
	if g.alive {
		g.alive, g.status = false, status
		close(g.done)
	}
}

func (g *simGroup) mayExit() bool { return g.alive && (g.stuck == 0 || g.killed.IsZero()) }

func (h *simHost) exit() {
	if g, ok := oneOf(h.world, h.groups); ok && g.mayExit() {
		h.note("%s exits", g)
		g.task.exited = true
		g.end(0)
	}
}

func (g *simGroup) destroy() (gone bool) {
	h := g.e.simHost
	if g.killed = cmp.Or(g.killed, time.Now()); g.alive && (h.fault == "kill" || time.Since(g.killed) < g.stuck) {
		return false
	}
	g.end(syscall.WaitStatus(syscall.SIGKILL))
	h.groups = slices.DeleteFunc(h.groups, func(other *simGroup) bool { return other == g })
	return true
}

func (g *simGroup) Destroy(ctx context.Context) error {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		g.e.Lock()
		gone := g.e.dead || g.destroy()
		if g.e.Unlock(); gone {
			return nil
		}
	}
	return ctx.Err()
}

func (g *simGroup) Signal(signal syscall.Signal) error {
	g.e.Lock()
	defer g.e.Unlock()
	if !g.stubborn && g.stuck == 0 && !g.e.dead {
		g.end(syscall.WaitStatus(signal))
	}
	return nil
}

func (g *simGroup) Wait(ctx context.Context) error {
	select {
	case <-g.done:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (g *simGroup) Status() syscall.WaitStatus {
	g.e.Lock()
	defer g.e.Unlock()
	return g.status
}

func (g *simGroup) Done() <-chan struct{}         { return g.done }
func (g *simGroup) OutOfMemory() <-chan struct{}  { return nil }
func (g *simGroup) DevicePath(name string) string { return name }
func (g *simGroup) Usage() cgroup.Usage           { return cgroup.Usage{} }
func (g *simGroup) Kill()                         {}
