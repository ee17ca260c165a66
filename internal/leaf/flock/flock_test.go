package flock

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func open(t *testing.T, path string) *os.File {
	t.Helper()
	file, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func TestOnlySharedLocksGoTogether(t *testing.T) {
	for _, c := range []struct {
		first, second Mode
		want          error
	}{{Shared, Shared, nil}, {Shared, Exclusive, ErrLocked}, {Exclusive, Shared, ErrLocked}, {Exclusive, Exclusive, ErrLocked}} {
		path := filepath.Join(t.TempDir(), "lock")
		if err := Try(open(t, path), c.first); err != nil {
			t.Fatal(err)
		}
		if err := Try(open(t, path), c.second); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAWaitEndsWithItsContextOrTheRelease(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	held, err := Acquire(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	ended, cancel := context.WithCancelCause(t.Context())
	cancel(os.ErrDeadlineExceeded)
	if _, err := Acquire(ended, path); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}

	// A forked child has such a copy.
	inherited, err := unix.Dup(int(held.Fd()))
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(inherited)
	released := make(chan error)
	go func() { released <- Release(held) }()
	if err := errors.Join(Wait(t.Context(), open(t, path), Exclusive), <-released); err != nil {
		t.Error(err)
	}
}
