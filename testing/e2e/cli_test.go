package e2e

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/api"
)

// hotbay prepares a command that runs in the host's container, with a
// temporary folder that must be empty again when the test ends.
func (h *host) hotbay(args ...string) *exec.Cmd {
	t := h.t
	t.Helper()
	temp, err := os.MkdirTemp("", "hotbay-e2e-")
	must(t, err)
	must(t, os.Chmod(temp, 0o777|os.ModeSticky))
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(func() {
		cancel()
		if left, _ := filepath.Glob(temp + "/*"); len(left) > 0 {
			t.Errorf("left behind: %q", left)
		}
		must(t, os.RemoveAll(temp))
	})
	argv := h.container.command(append([]string{program("hotbay")}, args...)...)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), "TMPDIR="+temp, "HOTBAY_CONFIG="+h.path("config.yaml"), "GORACE=atexit_sleep_ms=0")
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func output(t *testing.T, cmd *exec.Cmd, wantStatus int) (stdout, stderr string) {
	t.Helper()
	var out, errOut bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != wantStatus {
		t.Fatalf("%v, want exit status %d:\n%s%s", err, wantStatus, &out, &errOut)
	}
	return out.String(), errOut.String()
}

// follow starts a command, and returns a function that reads up to the next
// line with some text in it.
func follow(t *testing.T, cmd *exec.Cmd) (skipTo func(text string) string) {
	t.Helper()
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	lines := bufio.NewReader(pipe)
	return func(text string) string {
		t.Helper()
		for {
			line, err := lines.ReadString('\n')
			if strings.Contains(line, text) {
				return line
			} else if err != nil {
				t.Fatalf("no line has %q: %v", text, err)
			}
		}
	}
}

func TestDemo(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		out, _ := output(t, h.hotbay("demo"), 0)
		wantIn(t, out, "isolation is on", "Operation not permitted", "job-1     TASK_FAILED", "bay1 removed", "All as expected")
	})
}

func TestDemoWithoutRoot(t *testing.T) {
	t.Parallel()
	cmd := newHost(t, unconfined).hotbay("demo")
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: 65534, Gid: 65534}
	}
	out, _ := output(t, cmd, 0)
	wantIn(t, out, "ISOLATION IS OFF", "job-1     TASK_FAILED", "All as expected")
}

func TestDemoChecksWhatItShows(t *testing.T) {
	_, complaint := output(t, inBest(t).hotbay("demo", "--executor", "false"), 1)
	wantIn(t, complaint, "capacity did not reach TASK_RUNNING")
}

func TestCtrlCLeavesNothingOfTheDemo(t *testing.T) {
	for _, moment := range []string{"starts the executor", "UPDATE  job-1", "OUTPUT"} {
		t.Run(moment, func(t *testing.T) {
			h := inBest(t)
			cmd := h.hotbay("demo")
			line := follow(t, cmd)(moment)
			must(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
			_ = cmd.Wait()
			wantEqual(t, "the exit status", cmd.ProcessState.ExitCode(), 130)

			for _, dir := range h.container.dirs {
				for _, group := range cgroupsBelow(dir) {
					wantEqual(t, "processes left", readFile(group+"/cgroup.procs"), "")
				}
			}
			if i := strings.Index(line, "/dev/tap"); i >= 0 {
				node, _, _ := strings.Cut(line[i:], ":")
				if _, err := os.Stat(node); err == nil {
					t.Errorf("%s is left", node)
				}
			}
		})
	}
}

func TestDiscover(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		card := h.plug(1)
		out, _ := output(t, h.hotbay("discover", "--json"), 0)
		report, err := api.ParseReport([]byte(out))
		must(t, err)
		if d := report.Devices; !report.Full || len(d) != 1 || d[0].ID != card.ID || d[0].State != api.Free || !slices.Equal(d[0].Nodes, []string{card.Node}) {
			t.Errorf("got %s, want a full report with %+v free", out, card)
		}
		table, _ := output(t, h.hotbay("discover"), 0)
		wantIn(t, table, "NODES", card.ID, card.Node)
		if _, err := os.Stat(h.path("run")); err == nil {
			t.Error("it made the run folder")
		}
	})
}

func TestDiscoverExplainsItsConfig(t *testing.T) {
	h := inBest(t)
	must(t, os.WriteFile(h.path("bad.yaml"), []byte("classes:\n  card:\n    udev: {subsytem: tty}\n"), 0o644))
	_, complaint := output(t, h.hotbay("discover", "--config", h.path("bad.yaml")), 1)
	wantIn(t, complaint, "bad.yaml:3: classes.card.udev.subsytem: unknown key")
	_, complaint = output(t, h.hotbay("discover", "--config", h.path("typo.yaml")), 1)
	wantIn(t, complaint, "typo.yaml: no such file")

	h.writeConfig("")
	_, complaint = output(t, h.hotbay("discover"), 0)
	wantIn(t, complaint, "No class of device is configured")
}

func TestDevicesShowsHoldersAndFollowsThem(t *testing.T) {
	h := inBest(t)
	card := h.plug(1)
	watch := h.hotbay("devices", "--watch")
	skipTo := follow(t, watch)
	wantIn(t, skipTo(card.ID), "free")

	a := h.start()
	a.run(task("job", forever, the(card)))
	skipTo(card.ID + " claimed (held by task job)")
	table, _ := output(t, h.hotbay("devices"), 0)
	wantEqual(t, "the table", strings.Join(strings.Fields(table)[:11], " "), "ID CLASS STATE JOB USER SINCE REASON "+card.ID+" card claimed job")

	a.kill("job")
	skipTo(card.ID + " free")
	a.run(task("patient", forever, waiting(the(card), patience)))
	h.pull(card)
	skipTo(card.ID + " removed")
	_, notes := output(t, h.hotbay("devices"), 0)
	wantIn(t, notes, "Task patient holds "+card.ID, "Class card has no device")
	must(t, watch.Process.Signal(syscall.SIGINT))
	must(t, watch.Wait())
}

func TestFakeAgentCommand(t *testing.T) {
	h := inBest(t)
	card := h.plug(1)
	script := func(text string, args ...string) *exec.Cmd {
		cmd := h.hotbay(append([]string{"fake-agent"}, args...)...)
		cmd.Stdin = strings.NewReader(text)
		return cmd
	}
	out, _ := output(t, script(fmt.Sprintf(`
		# A comment.
		launch capacity %s
		launch job {"version":1,"command":["env"],"devices":[{"class":"card"}]}
		wait job TASK_FINISHED
		output job
		group {"tasks":[{"task_id":{"value":"g"},"command":{"value":"sleep 600"}}]}
		wait g TASK_RUNNING
		kill g 1s
		wait g TASK_KILLED`, api.CapacitySpec)), 0)
	wantIn(t, out, "#1 full: "+card.ID, "HOTBAY_DEVICES="+card.ID, "g         TASK_KILLING", "exited with status 0")

	out, complaint := output(t, script("launch job {}\nwait job TASK_RUNNING", "--json"), 1)
	wantIn(t, out, `{"update":{"task_id":{"value":"job"},"state":"TASK_ERROR"`)
	wantIn(t, complaint, "line 2: task job did not reach TASK_RUNNING")
	out, complaint = output(t, script(`
		launch job {"version":1,"command":["true"]}
		wait job finished
		launch job {"version":1,"command":["sh","-c","echo boom >&2; exit 2"]}
		wait job finished`), 1)
	wantIn(t, out+complaint, "status 0", "boom\n", "line 5: task job did not reach TASK_FINISHED")
	out, complaint = output(t, script(`launch job {"version":1,"command":["sleep","9"]}`+"\nwait jbo running"), 1)
	wantIn(t, out+complaint, "TASK_RUNNING", `no task "jbo" has been launched`)
	_, complaint = output(t, script("lunch"), 1)
	wantIn(t, complaint, `line 1: cannot understand "lunch"`)
}
