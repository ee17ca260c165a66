package config

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestEachWayToChangeAFileTripsTheWire(t *testing.T) {
	for name, change := range map[string]func(in func(string) string) error{
		"written":        func(in func(string) string) error { return os.WriteFile(in("real/c.yaml"), nil, 0o644) },
		"by a hard link": func(in func(string) string) error { return os.WriteFile(in("other/hard"), nil, 0o644) },
		"replaced":       func(in func(string) string) error { return os.Rename(in("other/new"), in("real/c.yaml")) },
		"removed":        func(in func(string) string) error { return os.Remove(in("real/c.yaml")) },
		"opened to all":  func(in func(string) string) error { return os.Chmod(in("real"), 0o777) },
		"folder moved":   func(in func(string) string) error { return os.Rename(in("real"), in("other/real")) },
		"link swapped":   func(in func(string) string) error { return os.Rename(in("other/link"), in("link")) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			in := func(name string) string { return filepath.Join(dir, name) }
			if err := errors.Join(
				os.Mkdir(in("real"), 0o755), os.Mkdir(in("other"), 0o755), os.WriteFile(in("real/c.yaml"), []byte("a"), 0o644), os.WriteFile(in("other/new"), nil, 0o644),
				os.Link(in("real/c.yaml"), in("other/hard")), os.Symlink("real", in("link")), os.Symlink("other", in("other/link")),
			); err != nil {
				t.Fatal(err)
			}
			wire := newTripwire()
			defer wire.close()
			if !wire.set(in("link/c.yaml")) {
				t.Skip("needs fanotify, and a temporary folder on a local disk")
			}
			if err := change(in); err != nil {
				t.Fatal(err)
			}
			if tripped, err := unix.Poll([]unix.PollFd{{Fd: int32(wire.events), Events: unix.POLLIN}}, 0); tripped != 1 {
				t.Errorf("the wire has not tripped: %v", err)
			}
		})
	}
}

func TestAFileSystemThatMayChangeUnseenIsPolled(t *testing.T) {
	wire := newTripwire()
	defer wire.close()
	if wire.set("/proc/version") {
		t.Error("the wire has been set")
	}
}

func TestFollowWakesForAnEditAndForItsEnd(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	write(t, path, "max_pids: 1")
	live, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), longestSleep)
	defer cancel()
	time.AfterFunc(pollInterval+settleTime, func() { write(t, path, "max_pids: 2") })
	live.Follow(ctx, func(c Config, _ error) {
		if c.Executor.MaxPids == 2 {
			time.AfterFunc(settleTime, cancel)
		}
	})
	if !errors.Is(ctx.Err(), context.Canceled) {
		t.Error("it has slept through the edit")
	}
}
