package engine

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/internal/runner/sandbox"
)

const (
	collectEvery = 10 * time.Second
	maxLogSize   = 64 << 20
)

// Collect removes old sandboxes and rotates the executors' logs, until ctx ends.
func (e *Engine) Collect(ctx context.Context) {
	for {
		e.collect(ctx)
		if !wake.Sleep(ctx, collectEvery) {
			return
		}
	}
}

func (e *Engine) collect(ctx context.Context) {
	// The disk is read first, so that a new executor's sandbox is not taken for an ended one's.
	all, _ := fs.Glob(os.DirFS(e.opts.Dir), "frameworks/*/executors/*/runs/*") // the pattern is good
	live := e.master.LiveSandboxes(e.agent)
	var ended []string
	for _, relative := range all {
		dir := filepath.Join(e.opts.Dir, relative)
		if !live[dir] {
			ended = append(ended, dir)
		} else if err := rotate(filepath.Join(dir, "stderr")); err != nil {
			e.opts.Log.Warn("could not rotate an executor's log", "error", err)
		}
	}
	sandbox.Collect(ctx, ended, e.opts.KeepSandboxes(), e.opts.Log)
	for _, dir := range ended {
		if runs := filepath.Dir(dir); os.Remove(runs) == nil { // it fails unless the sandbox is gone
			_ = os.Remove(filepath.Dir(runs))
		}
	}
}

// rotate copies a log that has grown too large to NAME.1, and empties it.
func rotate(path string) error {
	if info, err := os.Stat(path); err != nil || info.Size() < maxLogSize {
		return nil
	}
	log, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer log.Close()
	older, err := os.Create(path + ".1")
	if err != nil {
		return err
	}
	_, err = io.Copy(older, log)
	return cmp.Or(err, older.Close(), log.Truncate(0))
}
