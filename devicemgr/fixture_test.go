package devicemgr

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/internal/leaf/audit"
)

func TestMain(m *testing.M) {
	audit.Enabled = true
	goleak.VerifyTestMain(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// bus is a source that finds what a test tells it to, and never hints: a test
// decides when each registry scans.
type bus struct {
	mu      sync.Mutex
	devices []Device
	err     error
}

func (b *bus) Scan(context.Context) (Findings, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return Findings{Devices: slices.Clone(b.devices)}, b.err
}

func (b *bus) Watch(ctx context.Context, hint func()) error {
	hint()
	<-ctx.Done()
	return ctx.Err()
}

func (b *bus) set(err error, devices ...Device) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.devices, b.err = devices, err
}

func cardAt(id, port string, minors ...uint32) Device {
	d := Device{ID: id, Port: port, Instance: fmt.Sprint(id, port, minors[0])}
	for i, minor := range minors {
		d.Nodes = append(d.Nodes, Node{Name: fmt.Sprint(i), Path: fmt.Sprint("/dev/n", minor), Major: 188, Minor: minor})
	}
	return d
}

// site is a host with one class of card.
type site struct {
	*bus
	t   *testing.T
	dir string
	// These are given to the registries that open next.
	shares int
	steps  []Step
	reap   func(context.Context, string) error
}

func newSite(t *testing.T, devices ...Device) *site {
	t.Helper()
	return &site{bus: &bus{devices: devices}, t: t, dir: t.TempDir(), reap: func(context.Context, string) error { return nil }}
}

type member struct {
	*Registry
	t     *testing.T
	close func() error
}

func (s *site) open(ref string) member {
	s.t.Helper()
	r, err := Open(Options{RunDir: s.dir, StateDir: s.dir, Ref: ref, Reap: s.reap})
	must(s.t, err)
	return s.adopt(r)
}

func (s *site) adopt(r *Registry) member {
	r.SetChain(s.t.Context(), Chain{Classes: map[string]Class{"card": {Source: s.bus, Shares: s.shares}}, Steps: s.steps})
	m := member{r, s.t, sync.OnceValue(r.Close)}
	s.t.Cleanup(func() { must(s.t, m.close()) })
	return m
}

func isSource(o *device.Origin, _ bool) bool { return o.Class != "" }

func (m member) scan() { m.chain.Rescan(m.t.Context(), time.Minute, isSource) }

func (m member) try(requests ...api.Request) (*Claim, error) {
	claims, err := m.Claim(m.t.Context(), Want{Holder: api.Holder{Task: "job"}, Requests: requests})
	if err != nil {
		return nil, err
	}
	return claims[0], nil
}

func (m member) claim(requests ...api.Request) *Claim {
	m.t.Helper()
	claim, err := m.try(requests...)
	must(m.t, err)
	return claim
}

func named(id string) api.Request { return api.Request{Class: "card", IDs: []string{id}} }

func patient(id string) api.Request {
	return api.Request{Class: "card", IDs: []string{id}, ReplugWait: api.Duration(time.Hour)}
}

// shows waits until the devices are as in want, such as "a=free b=claimed", and
// the problems mention each of the texts, or else there is none.
func (m member) shows(want string, problems ...string) {
	m.t.Helper()
	for timeout := time.After(time.Minute); ; {
		report, changed := m.Snapshot()
		var got []string
		for _, d := range report.Devices {
			got = append(got, d.ID+"="+string(d.State))
		}
		if strings.Join(got, " ") == want && (len(problems) > 0) == (len(report.Problems) > 0) &&
			!slices.ContainsFunc(problems, func(text string) bool { return !strings.Contains(fmt.Sprint(report.Problems), text) }) {
			return
		}
		select {
		case <-changed:
		case <-timeout:
			m.t.Fatalf("got %+v, want %s with problems %q", report, want, problems)
		}
	}
}

// syncs checks the minors that Sync applies, step by step.
func syncs(t *testing.T, claim *Claim, want string) {
	t.Helper()
	var got []string
	_, err := claim.Sync(t.Context(), func(grants []Grant) error {
		var minors []uint32
		for _, n := range grants[0].Nodes {
			minors = append(minors, n.Minor)
		}
		applied := fmt.Sprint(minors)
		if grants[0].Away {
			applied += "away"
		}
		got = append(got, applied)
		return nil
	})
	if err != nil || strings.Join(got, " ") != want {
		t.Fatalf("applied %q with %v, want %q", got, err, want)
	}
}
