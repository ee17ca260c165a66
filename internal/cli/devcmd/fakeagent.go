package devcmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/show"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// FakeAgent is "hotbay fake-agent".
func FakeAgent() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fake-agent",
		Short: "Run the executor under a stand-in for a Mesos agent",
		Long: `Fake-agent starts the executor as a Mesos agent would, takes a scheduler's
commands on standard input, and prints what a scheduler would hear. When its
input ends, it shuts the executor down.

` + scriptHelp,
		Example: `  hotbay fake-agent --config lab.yaml <<'EOF'
  launch capacity {"version":1,"capacity":true}
  launch job {"version":1,"command":["env"],"devices":[{"class":"card"}]}
  wait job TASK_FINISHED
  output job
  EOF`,
		Args: cobra.NoArgs,
	}
	configPath, findExecutor := cmdutil.ConfigFlag(cmd), cmdutil.ExecutorFlag(cmd)
	workDir := cmd.Flags().String("work-dir", "", "`folder` for the sandboxes (default: a temporary one, which is removed)")
	asJSON := cmd.Flags().Bool("json", false, "print each event as a line of JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		executor, err := findExecutor()
		if err != nil {
			return err
		}
		opts := fakeagent.Options{WorkDir: *workDir, Command: []string{executor}}
		if err := passConfig(&opts, *configPath); err != nil {
			return err
		}
		if opts.WorkDir == "" {
			if opts.WorkDir, err = os.MkdirTemp("", "hotbay-agent-"); err != nil {
				return err
			}
			defer os.RemoveAll(opts.WorkDir)
		}
		return runFakeAgent(cmd, opts, *asJSON)
	}
	return cmd
}

// passConfig makes the config's path absolute, since the executor starts in its
// sandbox, and passes it on, since the executor inherits no environment.
func passConfig(opts *fakeagent.Options, flag string) (err error) {
	if inherited := os.Getenv("HOTBAY_CONFIG"); flag != "" {
		flag, err = filepath.Abs(flag)
		opts.Command = append(opts.Command, "--config", flag)
	} else if inherited != "" {
		inherited, err = filepath.Abs(inherited)
		opts.Env = []string{"HOTBAY_CONFIG=" + inherited}
	}
	return err
}

func runFakeAgent(cmd *cobra.Command, opts fakeagent.Options, asJSON bool) error {
	agent, err := fakeagent.Start(opts)
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	// An interrupt must not hide how the tasks end.
	heard := testbed.Follow(agent.Events(context.WithoutCancel(cmd.Context())), func(event fakeagent.Event) {
		if asJSON {
			_ = json.NewEncoder(out).Encode(event) // a reader that has gone needs no more
		} else {
			fmt.Fprintln(out, show.Event(event))
		}
	})
	s := script{agent: agent, heard: heard, out: out, errOut: cmd.ErrOrStderr(), launched: map[string]bool{}}
	if asJSON {
		s.out = s.errOut
	}
	err = s.run(cmd.Context(), cmd.InOrStdin())
	s.settle(cmd.Context())
	err = errors.Join(err, agent.Close())
	<-heard.Done()
	return err
}
