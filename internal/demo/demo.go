// Package demo shows Hotbay's main job, and checks what it shows.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/hotbay/hotbay/internal/engine/agent"
	"github.com/hotbay/hotbay/internal/testbed"
)

// timeout is far more than the demo needs, and only ends one that is stuck.
const timeout = time.Minute

// Run plays the scenario with a fake agent and the executor at that path. As
// root it runs the whole program again, in namespaces of its own.
func Run(ctx context.Context, executor string, out io.Writer) (err error) {
	whyNotReal := testbed.Enter()
	dir, err := os.MkdirTemp("", "hotbay-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	scenario := Scenario{Out: out}
	if whyNotReal == nil {
		scenario.Rack, whyNotReal = testbed.NewKernelRack("bay", false)
	}
	scenario.Isolated = whyNotReal == nil
	if scenario.Isolated {
		fmt.Fprintln(out, "A fake Mesos agent runs the real executor. The cards are kernel devices, and isolation is on.")
	} else {
		scenario.Rack = testbed.NewStandInRack(filepath.Join(dir, "cards"))
		fmt.Fprintf(out, "A fake Mesos agent runs the real executor. The cards are stand-ins, and ISOLATION IS OFF:\n"+
			"%v. As root, the demo uses kernel devices and cgroups.\n", whyNotReal)
	}
	defer func() { err = errors.Join(err, scenario.Rack.Close()) }()

	config, err := testbed.WriteConfig(dir, scenario.Rack, scenario.Isolated)
	if err != nil {
		return err
	}
	host, err := agent.Start(agent.Options{WorkDir: dir, Command: []string{executor, "--config", config}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, host.Close()) }()

	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("nothing happened for %s", timeout))
	defer cancel()
	scenario.Cluster = host
	if err := scenario.Play(ctx); err != nil {
		log, _ := os.ReadFile(filepath.Join(host.Sandbox(), "stderr"))
		return fmt.Errorf("%w\nThe executor's log:\n%s", err, log)
	}
	return nil
}
