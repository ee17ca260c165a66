package shim

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Hook is a program of the host that adapts a root.
type Hook struct {
	Path      string
	Args, Env []string
	Timeout   time.Duration
}

// runHooks does as an OCI runtime does for createContainer: the hooks see the
// host's files and the new mounts, and find the root through the bundle's config.
func runHooks(hooks []Hook, bundle, root string) error {
	if len(hooks) == 0 {
		return nil
	}
	// Plain data always encodes.
	config, _ := json.Marshal(specs.Spec{Version: specs.Version, Root: &specs.Root{Path: root}})
	state, _ := json.Marshal(specs.State{
		Version: specs.Version, ID: filepath.Base(bundle), Status: specs.StateCreating, Pid: os.Getpid(), Bundle: bundle,
	})
	if err := os.WriteFile(filepath.Join(bundle, "config.json"), config, 0o600); err != nil {
		return err
	}
	for _, hook := range hooks {
		if err := hook.run(bundle, state); err != nil {
			return err
		}
	}
	return nil
}

func (h Hook) run(bundle string, state []byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(h.Timeout, time.Minute))
	defer cancel()
	cmd := exec.CommandContext(ctx, h.Path)
	if len(h.Args) > 0 {
		cmd.Args = h.Args
	}
	cmd.Env = append([]string{}, h.Env...)
	cmd.Dir = bundle
	cmd.Stdin = bytes.NewReader(state)
	cmd.WaitDelay = time.Second
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("hook %s: %w: %.600s", h.Path, cmp.Or(ctx.Err(), err), bytes.TrimSpace(out))
	}
	return nil
}
