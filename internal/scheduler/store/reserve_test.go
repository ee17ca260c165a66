package store

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/internal/jobs"
)

func TestEveryJobCanBeKilledOnAFullDisk(t *testing.T) {
	const diskSize = 16 << 20
	dir := t.TempDir()
	if err := unix.Mount("none", dir, "tmpfs", 0, "size=16m"); err != nil {
		t.Skip("needs to mount a tmpfs:", err)
	}
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	s := openIn(t, dir)
	var all []*Record
	var full error
	for full == nil {
		r := s.submit("alice")
		r.Name = strings.Repeat("x", 20_000)
		s.write(r)
		all = append(all, r)
		full = s.CheckRoom()
	}
	filler := filepath.Join(dir, "filler")
	if err := os.WriteFile(filler, make([]byte, diskSize), 0o600); !errors.Is(err, unix.ENOSPC) || !errors.As(full, new(FullError)) {
		t.Fatalf("got %v and %v", err, full)
	}

	s = s.reopen()
	for _, r := range all {
		r.Kill = &Kill{By: "alice"}
	}
	s.write(all...)
	for _, r := range all {
		r.finish().State = jobs.Killed
	}
	s.write(all...)
	_, err := s.Backup()
	must(t, err)
	if s = s.reopen(); len(s.records) != len(all) || s.CheckRoom() == nil {
		t.Errorf("it has %d jobs of %d, and room: %v", len(s.records), len(all), s.CheckRoom())
	}
	s.wantHours("on the full disk", float64(len(all)))
	must(t, unix.Mount("", dir, "", unix.MS_REMOUNT, "size=64m"))
	must(t, s.CheckRoom())
}
