package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

func TestRunStandsInForTheCommand(t *testing.T)      { inFakes(t, standsIn) }
func TestMesosRunStandsInForTheCommand(t *testing.T) { standsIn(t, realLab(t)) }

func standsIn(t *testing.T, l *lab) {
	card := l.plainNode("only").plug(1)
	s := l.schedule("lab")
	s.ready(1, 1)

	out, errOut := output(t, s.hotbay(runArgs("--device card --env A=1,2", `echo $HOTBAY_DEVICES $A; printf '\377\0'; echo oops >&2; exit 3`)...), 3)
	wantEqual(t, "stdout", out, card.ID+" 1,2\n\xff\x00")
	wantIn(t, errOut, "oops\n")
	out, _ = output(t, s.hotbay(runArgs("", "echo one; echo two >/dev/stdout; echo three | tee /dev/stdout")...), 0)
	wantEqual(t, "the output of a job that opens it again", out, "one\ntwo\nthree\nthree\n")
	out, _ = output(t, s.hotbay("run", "seq", "-w", "300000"), 0)
	wantEqual(t, "the length of a long output", len(out), 7*300000)
	_, errOut = output(t, s.hotbay("run", "no-such-program"), 127)
	wantIn(t, errOut, "no-such-program", "not found")
	_, errOut = output(t, s.hotbay(runArgs("", "kill -SEGV $$")...), 128+11)
	wantIn(t, errOut, "SIGSEGV")

	for signal, want := range map[syscall.Signal]int{syscall.SIGINT: 7, syscall.SIGTERM: 8} {
		cmd := s.hotbay(runArgs("", `trap "echo bye; exit 7" INT; trap "echo bye; exit 8" TERM; echo up; while :; do sleep 0.02; done`)...)
		skipTo := follow(t, cmd)
		skipTo("up")
		must(t, cmd.Process.Signal(signal))
		_ = cmd.Process.Signal(signal) // as timeout does
		skipTo("bye")
		_ = cmd.Wait()
		wantEqual(t, "the exit status after "+signal.String(), cmd.ProcessState.ExitCode(), want)
	}
}

// remarks starts a command, and returns a function that reads its standard error
// up to the next line with some text in it.
func remarks(t *testing.T, cmd *exec.Cmd) (skipTo func(text string)) {
	t.Helper()
	pipe, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	lines := bufio.NewScanner(pipe)
	return func(text string) {
		t.Helper()
		for !strings.Contains(lines.Text(), text) {
			if !lines.Scan() {
				t.Fatalf("no remark has %q", text)
			}
		}
	}
}

func TestRunSaysWhatBecomesOfItsJob(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	n := l.plainNode("only")
	s := l.schedule("lab")
	s.ready(1, 0)
	cmd := s.hotbay(runArgs("--device card", "echo running >&2; "+forever)...)
	skipTo := remarks(t, cmd)
	skipTo("job 1 waits for hardware")
	card := n.plug(1)
	skipTo("running")

	rival := s.hotbay(runArgs("--device card", "true")...)
	remarks(t, rival)("job 2 waits: on only, 1 of class card wanted, 0 free")
	must(t, rival.Process.Signal(syscall.SIGINT))
	_ = rival.Wait()
	wantEqual(t, "the exit status after Ctrl-C", rival.ProcessState.ExitCode(), 130)
	wantEqual(t, "its attempts", len(s.reaches(jobs.Job{ID: 2}, jobs.Killed).Attempts), 0)

	n.pull(card)
	skipTo("job 1 is placed again: on only, device " + card.ID + " was unplugged")
	s.kill(jobs.Job{ID: 1})
	skipTo("asked for it to be killed")
	_ = cmd.Wait()
	wantEqual(t, "the exit status", cmd.ProcessState.ExitCode(), 125)
}

func TestRunDoesNotPassOffOutputAsWhole(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	n := l.plainNode("only")
	s := l.schedule("lab")
	cmd := s.hotbay(runArgs("", "echo started >&2; "+l.gated("job"))...)
	skipTo := remarks(t, cmd)
	skipTo("started")
	must(t, os.RemoveAll(filepath.Join(filepath.Dir(n.executorLogs()[0]), "output")))
	l.open("job")
	skipTo("the output is incomplete")
	_ = cmd.Wait()
	wantEqual(t, "the exit status", cmd.ProcessState.ExitCode(), 125)
}

func TestJobsLogsAndDevices(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	card := l.plainNode("only").plug(1)
	s := l.schedule("lab")
	id, _ := output(t, s.hotbay(runArgs("--detach --device card --name \x1b[2Jodd", "echo first; "+l.gated("job")+"; echo last")...), 0)
	wantEqual(t, "the id", id, "1\n")
	logs := s.hotbay("logs", "--follow", "1")
	skipTo := follow(t, logs)
	skipTo("first")
	s.ready(1, 0)

	table, _ := output(t, s.hotbay("jobs"), 0)
	wantIn(t, table, "JOB", "running", "only", card.ID, "\ufffd[2Jodd")
	table, _ = output(t, s.hotbay("devices", "--wide"), 0)
	wantIn(t, squeezed(table), "AGENT", "only "+card.ID+" card claimed 1 ", "job-1.1", "FRAMEWORK")
	var cluster jobs.Cluster
	text, _ := output(t, s.hotbay("devices", "--json"), 0)
	must(t, json.Unmarshal([]byte(text), &cluster))
	wantEqual(t, "the agent's rack", cluster.Agents[0].Attributes["rack"], "only")
	for line, want := range map[string]string{"kill ": "1\trunning", "run --device ": "card\n", "run --where ": "rack=only\n"} {
		words, _ := output(t, s.hotbay(append([]string{"__complete"}, strings.Split(line, " ")...)...), 0)
		wantIn(t, words, want)
	}

	l.open("job")
	skipTo("last")
	must(t, logs.Wait())
	var list jobs.List
	text, _ = output(t, s.hotbay("jobs", "--json", "1"), 0)
	must(t, json.Unmarshal([]byte(text), &list))
	wantEqual(t, "its state", list.Jobs[0].State, jobs.Finished)

	for mention, args := range map[string][]string{
		"there is no job 9": {"logs", "9"}, "is not a job's id": {"kill", "x"}, "no attempt 2": {"logs", "--attempt", "2", "1"},
		"cannot reach the scheduler": {"jobs", "--socket", l.dir + "/none"},
	} {
		_, message := output(t, s.hotbay(args...), 1)
		wantIn(t, message, mention)
	}
	for mention, flags := range map[string]string{
		"is not a size": "--mem 4XB", "count: 0 is less than 1": "--device gpu:0", "at least 0.001 cpus": "--cpus -1",
		"several constraints": "--where a=1,b=2", "does not list": "--project none", "retries: 101": "--retries 101", "unknown flag": "--bogus",
		"as in --device gpu:2": "--gpus 2", "> or < in quotes": "--device gpu:2,memory",
		"too large": "-e A=" + strings.Repeat("a", 100<<10) + " -e B=" + strings.Repeat("b", 100<<10),
	} {
		_, message := output(t, s.hotbay(runArgs(flags, "true")...), 125)
		wantIn(t, message, mention)
	}
}

func TestDev(t *testing.T) {
	t.Parallel()
	h := newHost(t, unconfined)
	asUser := func(cmd *exec.Cmd) *exec.Cmd {
		if os.Geteuid() == 0 {
			cmd.SysProcAttr.Credential = &syscall.Credential{Uid: 65534, Gid: 65534}
		}
		return cmd
	}
	dev := asUser(h.hotbay("dev", "--cards", "1"))
	skipTo := follow(t, dev)
	_, socket, _ := strings.Cut(strings.TrimSpace(skipTo("export HOTBAY_SOCKET=")), "=")
	pull := strings.Fields(skipTo("mv "))

	run := asUser(h.hotbay(runArgs("--socket "+socket+" --device card --where rack=r1", "echo with $HOTBAY_DEVICES; sleep 600")...))
	skipJobTo := follow(t, run)
	skipJobTo("with card-1")
	must(t, os.Rename(pull[1], pull[2]+filepath.Base(pull[1])))
	eventually(t, "the job waits", func() bool {
		table, _ := output(t, asUser(h.hotbay("jobs", "--socket", socket)), 0)
		return strings.Contains(table, "waiting")
	})
	must(t, os.Rename(pull[2]+filepath.Base(pull[1]), pull[1]))
	skipJobTo("with card-1")
	must(t, run.Process.Signal(syscall.SIGINT))
	_ = run.Wait()
	must(t, dev.Process.Signal(syscall.SIGINT))
	must(t, dev.Wait())
}

func TestTheExampleFramework(t *testing.T)      { inFakes(t, exampleFramework) }
func TestMesosTheExampleFramework(t *testing.T) { exampleFramework(t, realLab(t)) }

func exampleFramework(t *testing.T, l *lab) {
	card := l.plainNode("only").plug(1)
	s := service{lab: l}
	cmd := s.hotbay()
	cmd.Path = program("sweep")
	cmd.Args = []string{"sweep", "-master", l.master, "-executor", program("hotbay-executor"), "-user", fmt.Sprint(os.Geteuid()),
		l.noted("one-$HOTBAY_DEVICES"), l.noted("two-$HOTBAY_DEVICES")}
	out, _ := output(t, cmd, 0)
	wantIn(t, out, "TASK_FINISHED")
	wantEqual(t, "what ran", strings.Join(l.journal(), " "), "one-"+card.ID+" two-"+card.ID)
	if lines := strings.Count(readFile("../../examples/frameworks/sweep/main.go"), "\n"); lines == 0 || lines > 100 {
		t.Errorf("the example has %d lines", lines)
	}
}

func TestMesosFetchesTheExecutor(t *testing.T) {
	l := realLab(t)
	l.plainNode("only")
	archive := filepath.Join(l.dir, "hotbay.tar")
	output(t, exec.Command("tar", "-cf", archive, "-C", binDir, "hotbay-executor"), 0)
	for i, uri := range []string{program("hotbay-executor"), archive} {
		s := l.schedule(fmt.Sprint("lab", i), "--executor-uri", uri, "--failover-timeout", "1ms")
		out, _ := output(t, s.hotbay(runArgs("", "echo hello")...), 0)
		wantEqual(t, "the output", out, "hello\n")
	}
}
