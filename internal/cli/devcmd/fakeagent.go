package devcmd

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/engine/agent"
	"github.com/hotbay/hotbay/internal/leaf/spelling"
	"github.com/hotbay/hotbay/internal/leaf/strictjson"
	"github.com/hotbay/hotbay/internal/leaf/text"
	"github.com/hotbay/hotbay/internal/show"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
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
	configPath := cmdutil.ConfigFlag(cmd)
	findExecutor := cmdutil.ExecutorFlag(cmd)
	workDir := cmd.Flags().String("work-dir", "", "`folder` for the sandboxes (default: a temporary one, which is removed)")
	asJSON := cmd.Flags().Bool("json", false, "print each event as a line of JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		executor, err := findExecutor()
		if err != nil {
			return err
		}
		opts := agent.Options{WorkDir: *workDir, Command: []string{executor}}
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
func passConfig(opts *agent.Options, flag string) (err error) {
	if flag != "" {
		flag, err = filepath.Abs(flag)
		opts.Command = append(opts.Command, "--config", flag)
	} else if inherited := os.Getenv("HOTBAY_CONFIG"); inherited != "" {
		inherited, err = filepath.Abs(inherited)
		opts.Env = []string{"HOTBAY_CONFIG=" + inherited}
	}
	return err
}

func runFakeAgent(cmd *cobra.Command, opts agent.Options, asJSON bool) error {
	host, err := agent.Start(opts)
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	// An interrupt must not hide how the tasks end.
	heard := testbed.Follow(host.Events(context.WithoutCancel(cmd.Context())), func(event agent.Event) {
		if asJSON {
			_ = json.NewEncoder(out).Encode(event) // a reader that has gone needs no more
		} else {
			fmt.Fprintln(out, show.Event(event))
		}
	})
	s := script{agent: host, heard: heard, out: out, errOut: cmd.ErrOrStderr(), launched: map[string]bool{}}
	if asJSON {
		s.out = s.errOut
	}
	err = s.run(cmd.Context(), cmd.InOrStdin())
	s.settle(cmd.Context())
	err = errors.Join(err, host.Close())
	<-heard.Done()
	return err
}

const scriptHelp = `Commands, one on each line:
  launch ID SPEC       launch a task whose data is SPEC
  task JSON            launch a whole TaskInfo
  group JSON           launch a TaskGroupInfo
  kill ID [GRACE]      kill a task, with a grace period such as 10s
  message TEXT         send a MESSAGE
  wait ID STATE        wait until a task has been in a state, such as TASK_RUNNING
  output ID            print a task's stdout and stderr
  sleep DURATION       do nothing for a while
  crash, restart       take the agent away, and bring it back
  drain                kill every task, as DRAIN_AGENT does
  shutdown             send SHUTDOWN`

var scriptVerbs = []string{"launch", "task", "group", "kill", "message", "wait", "output", "sleep", "crash", "restart", "drain", "shutdown"}

// maxScriptLine has room for a launch that is too large for the executor.
const maxScriptLine = 2 * mesos.MaxFrameSize

// script is the language of hotbay fake-agent.
type script struct {
	agent       *agent.Agent
	heard       *testbed.Follower
	out, errOut io.Writer
	launched    map[string]bool
}

// run stops at the first command that fails, unless a person is typing them.
func (s script) run(ctx context.Context, in io.Reader) error {
	interactive := false
	if file, ok := in.(*os.File); ok {
		_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
		interactive = err == nil
	}
	if interactive {
		fmt.Fprintln(s.errOut, scriptHelp)
	}
	lines := bufio.NewScanner(text.NewReader(in))
	lines.Buffer(nil, maxScriptLine)
	lines.Split(longLines())
	for number := 1; ; number++ {
		more := make(chan bool, 1)
		go func() { more <- lines.Scan() }() // a terminal cannot be interrupted
		select {
		case <-ctx.Done():
			return ctx.Err()
		case ok := <-more:
			if !ok && errors.Is(lines.Err(), bufio.ErrTooLong) {
				return fmt.Errorf("line %d is too long: the limit is %d MiB", number, maxScriptLine>>20)
			} else if !ok {
				return lines.Err()
			}
		}
		// Scripts that were joined with cat have a byte-order mark each.
		if err := s.do(ctx, string(text.Decode(lines.Bytes()))); err != nil && interactive {
			fmt.Fprintln(s.errOut, err)
		} else if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
}

// longLines is [bufio.ScanLines], less its search from the start of the line
// after each of the decoder's small reads.
func longLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

func (s script) do(ctx context.Context, line string) error {
	verb, rest := cutWord(line)
	verb = strings.ToLower(verb)
	id, argument := cutWord(rest)
	plain := map[string]func(){"crash": s.agent.Crash, "restart": s.agent.Restart, "drain": s.agent.Drain, "shutdown": s.agent.Shutdown}
	switch {
	case strings.ContainsAny(strings.TrimSpace(line), "\r\x00"):
		return errors.New("it has a NUL or a lone CR; save the script as UTF-8, with LF or CRLF at the ends of lines")
	case verb == "" || strings.HasPrefix(verb, "#"):
		return nil
	case plain[verb] != nil && rest == "":
		plain[verb]()
		return nil
	case verb == "launch" && argument != "":
		return s.agent.Launch(s.note(mesos.TaskInfo{TaskID: mesos.ID{Value: id}, Data: []byte(argument)})[0])
	case verb == "task":
		var task mesos.TaskInfo
		if err := decode(rest, &task); err != nil {
			return err
		}
		return s.agent.Launch(s.note(task)[0])
	case verb == "group":
		var group mesos.TaskGroupInfo
		if err := decode(rest, &group); err != nil {
			return err
		}
		return s.agent.LaunchGroup(s.note(group.Tasks...)...)
	case verb == "kill" && id != "":
		return s.kill(id, argument)
	case verb == "message" && rest != "":
		s.agent.Message([]byte(rest))
		return nil
	case (verb == "wait" || verb == "output") && !s.launched[id]:
		return fmt.Errorf("no task %q has been launched", id)
	case verb == "wait" && argument != "":
		_, err := s.heard.AwaitTask(ctx, id, mesos.TaskState("TASK_"+strings.TrimPrefix(strings.ToUpper(argument), "TASK_")))
		if err != nil {
			_ = s.copy(s.errOut, id, "stderr") // it may never have run
		}
		return err
	case verb == "output":
		return cmp.Or(s.copy(s.out, id, "stdout"), s.copy(s.errOut, id, "stderr"))
	case verb == "sleep":
		return sleep(ctx, rest)
	case !slices.Contains(scriptVerbs, verb):
		return fmt.Errorf("cannot understand %.60q; %ssee hotbay fake-agent --help", strings.TrimSpace(line), spelling.Suggest(verb, scriptVerbs))
	default:
		return fmt.Errorf("cannot understand %.60q; see hotbay fake-agent --help", strings.TrimSpace(line))
	}
}

// note remembers tasks that are about to be launched.
func (s script) note(tasks ...mesos.TaskInfo) []mesos.TaskInfo {
	for _, task := range tasks {
		s.launched[task.TaskID.Value] = true
		s.heard.Forget(task.TaskID.Value)
	}
	return tasks
}

// settle gives the executor time to answer each launch, so that the shutdown
// does not overtake its start.
func (s script) settle(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for id := range s.launched {
		_ = s.heard.Await(ctx, func(h *testbed.Heard) bool { return len(h.Statuses[id]) > 0 }) // the agent may be down
	}
}

func decode[T mesos.TaskInfo | mesos.TaskGroupInfo](text string, v *T) error {
	if err := strictjson.Decode([]byte(text), v); err != nil {
		return fmt.Errorf("%w (write it as in Mesos' API, with data in base64)", err)
	}
	return nil
}

func (s script) kill(id, grace string) error {
	if grace == "" {
		return s.agent.Kill(id, nil)
	}
	d, err := cmdutil.ParseDuration(grace)
	if err != nil {
		return err
	}
	return s.agent.Kill(id, &mesos.KillPolicy{GracePeriod: &mesos.DurationInfo{Nanoseconds: d}})
}

// copy stays inside the task's folder, where the task may have put links.
func (s script) copy(w io.Writer, task, name string) error {
	file, err := os.OpenInRoot(filepath.Join(s.agent.Sandbox(), "tasks", task), name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}

func sleep(ctx context.Context, duration string) error {
	d, err := cmdutil.ParseDuration(duration)
	if err != nil {
		return err
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func cutWord(s string) (word, rest string) {
	s = strings.TrimSpace(s)
	if i := strings.IndexAny(s, " \t"); i >= 0 {
		return s[:i], strings.TrimSpace(s[i:])
	}
	return s, ""
}
