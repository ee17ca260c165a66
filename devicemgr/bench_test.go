package devicemgr

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/audit"
)

// rack is a source whose scans cost nothing. Its last card comes and goes.
type rack struct {
	cards   []Device
	present atomic.Int64
	hint    atomic.Pointer[func()]
}

func (k *rack) Scan(context.Context) (Findings, error) {
	return Findings{Devices: k.cards[:k.present.Load()]}, nil
}

func (k *rack) Watch(ctx context.Context, hint func()) error {
	k.hint.Store(&hint)
	hint()
	<-ctx.Done()
	return nil
}

func (k *rack) Track() Tracker                                { return k }
func (k *rack) Refresh(ctx context.Context) (Findings, error) { return k.Scan(ctx) }

func openRack(b *testing.B, size int) (*Registry, *rack) {
	b.Helper()
	audit.Enabled = false
	k := new(rack)
	for i := range size {
		id := fmt.Sprintf("card-%04d", i)
		k.cards = append(k.cards, Device{
			ID: id, Identity: id, Port: id, Instance: id, Attributes: map[string]string{"port": id, "serial": id},
			Nodes: []Node{{Name: "node", Path: "/dev/" + id, Major: 240, Minor: uint32(i)}},
		})
	}
	k.present.Store(int64(size))
	r, err := Open(Options{RunDir: b.TempDir(), StateDir: b.TempDir(), Reap: func(context.Context, string) error { return nil }})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = r.Close() })
	r.SetChain(b.Context(), Chain{Classes: map[string]Class{"card": {Source: k}}})
	return r, k
}

func startTask(b *testing.B, r *Registry) *Claim {
	b.Helper()
	claims, err := r.Claim(b.Context(), Want{Holder: api.Holder{Task: "task"}, Requests: []api.Request{{Class: "card"}}})
	if err == nil {
		_, err = claims[0].Prepare(b.Context())
	}
	if err == nil {
		_, err = claims[0].Sync(b.Context(), func([]Grant) error { return nil })
	}
	if err != nil {
		b.Fatal(err)
	}
	return claims[0]
}

func BenchmarkTask(b *testing.B) {
	for _, c := range []struct{ devices, others int }{{50, 0}, {5000, 0}, {5000, 500}} {
		b.Run(fmt.Sprintf("devices=%d,others=%d", c.devices, c.others), func(b *testing.B) {
			r, _ := openRack(b, c.devices)
			for range c.others {
				startTask(b, r)
			}
			for b.Loop() {
				if err := startTask(b, r).Release(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkHotplug(b *testing.B) {
	for _, size := range []int{10, 1000} {
		b.Run(fmt.Sprint("devices=", size), func(b *testing.B) {
			r, k := openRack(b, size)
			for counts := []int{size - 1, size}; b.Loop(); slices.Reverse(counts) {
				k.present.Store(int64(counts[0]))
				(*k.hint.Load())()
				for report, changed := r.Snapshot(); len(report.Devices) != counts[0]; report, changed = r.Snapshot() {
					<-changed
				}
			}
		})
	}
}
