package udev

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/fstest"
)

func TestAttributesAreReadAsByDirFS(t *testing.T) {
	dir := t.TempDir()
	for name, size := range map[string]int{"empty": 0, "short": 17, "long": 5000} {
		if err := os.WriteFile(filepath.Join(dir, name), bytes.Repeat([]byte("x"), size), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	files := newAttrFS(dir)
	if err := fstest.TestFS(files, "empty", "short", "long"); err != nil {
		t.Error(err)
	}
	for name, want := range map[string]error{"missing": fs.ErrNotExist, ".": syscall.EISDIR, "../short": fs.ErrInvalid} {
		if _, err := fs.ReadFile(files, name); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}
