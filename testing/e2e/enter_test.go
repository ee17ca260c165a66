package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/terminal"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

func TestExecIsInsideTheJob(t *testing.T) {
	confinedModes(t)
	execIsInside(t, fakeLab(t, fakemaster.Options{}))
}

func TestMesosExecIsInsideTheJob(t *testing.T) { execIsInside(t, realLab(t)) }

func execIsInside(t *testing.T, l *lab) {
	n, s := l.oneNode()
	mine, other := n.plug(1), n.plug(2)
	must(t, os.Chmod(other.Node, 0o666))
	const describe = `id; pwd; cat /proc/self/cgroup; grep -E 'CapEff|NoNewPrivs' /proc/self/status; echo $A $HOTBAY_DEVICE_NODES`
	job := s.detach(s.as(nobody, runArgs("-d --json -e A=b --device card,id="+mine.ID, "("+describe+") >draft; mv draft own; "+forever)...))
	out, notes := output(t, s.as(nobody, "exec", "1", "--", "sh", "-c",
		`until test -e own; do sleep 0.02; done; (`+describe+`) | diff own - && exec 3<"$HOTBAY_DEVICE_NODES" && echo same; cat `+other.Node), 1)
	wantEqual(t, "the output", out, "same\n")
	wantIn(t, notes, "Operation not permitted")

	long := s.as(nobody, "exec", "1", "sh", "-c", "trap '' TERM HUP; echo $$; "+forever)
	pid := strings.TrimSpace(follow(t, long)(""))
	s.kill(job)
	_ = long.Wait()
	wantEqual(t, "the status of a command that has ended with its job", long.ProcessState.ExitCode(), 125)
	wantEqual(t, "what is left of it", readFile("/proc/"+pid+"/cmdline"), "")
	_, notes = output(t, s.as(nobody, "exec", "1", "true"), 125)
	wantIn(t, notes, "job 1 has ended")
}

func TestExec(t *testing.T) {
	_, s := fakeLab(t, fakemaster.Options{}).oneNode()
	job, d := s.submit("", forever), s.desk("")
	wantEqual(t, "its words", d.shell(`hotbay exec 1 -- printf '[%s]' 'a b' '' '$HOME' -i`), "[a b][][$HOME][-i]")
	wantEqual(t, "its input", d.shell("head -c 5000000 /dev/zero | hotbay exec -i 1 wc -c"), "5000000\n")
	wantEqual(t, "a shell's output", d.shell("echo 'echo $((6*7))' | hotbay exec -i 1"), "42\n")
	wantEqual(t, "the start of an endless output", d.shell("hotbay exec 1 yes | head -1"), "y\n")
	for args, c := range map[string]struct {
		status  int
		mention string
	}{"exec 1 no-such": {127, "no-such"}, "exec 1": {125, "give a job and a command"}, "exec 1 -it sh": {125, "before the job"}, "exec 2 ls": {125, "no job 2"}} {
		_, message := output(t, s.hotbay(strings.Fields(args)...), c.status)
		wantIn(t, message, c.mention)
	}

	interrupted := s.hotbay("exec", "1", "sh", "-c", "trap 'exit 9' INT; echo ready; while sleep 0.05; do :; done")
	follow(t, interrupted)("ready")
	must(t, interrupted.Process.Signal(syscall.SIGINT))
	_ = interrupted.Wait()
	wantEqual(t, "the status after Ctrl-C", interrupted.ProcessState.ExitCode(), 9)

	orphan := s.hotbay("exec", "1", "sh", "-c", "echo $$; exec sleep 600")
	pid := strings.TrimSpace(follow(t, orphan)(""))
	must(t, orphan.Process.Kill())
	_ = orphan.Wait()
	eventually(t, "a command has ended with its client", func() bool { return readFile("/proc/"+pid+"/cmdline") == "" })

	user := onScreen(t, s.hotbay("exec", "-it", "1"))
	user.isRaw()
	user.press("stty size\r")
	user.shows("30 100")
	must(t, terminal.Resize(user.master, 41, 133))
	user.press(`until test "$(stty size)" = "41 133"; do sleep 0.02; done; echo last''words; exit 3` + "\r")
	user.shows("lastwords")
	user.exits(3)
	s.reaches(job, jobs.Running)
}

func TestStockSSH(t *testing.T) {
	needTools(t, "ssh", "scp", "rsync")
	stockSSH(t, fakeLab(t, fakemaster.Options{}))
}

func TestMesosStockSSH(t *testing.T) { stockSSH(t, realLab(t)) }

func stockSSH(t *testing.T, l *lab) {
	_, s := l.oneNode()
	s.submit("-e A=b", forever)
	d := s.desk(oddTree)
	d.shell("hotbay ssh-config >config")
	d.env = []string{"HOTBAY_SOCKET=", "RSYNC_RSH=ssh -F config"}
	wantEqual(t, "what ssh prints", d.shell(`echo in | ssh -F config 1.hotbay 'cat; echo $A $MESOS_TASK_ID; exit 3' 2>&1 || echo $?`), "in\nb job-1.1\n3\n")
	d.shell("rsync -a tree/ 1.hotbay:synced/; rsync -a 1.hotbay:synced/ back/")
	wantEqual(t, "what rsync has moved", d.shell("diff -r --no-dereference tree back; readlink back/link"), "twin\n")
	for _, flags := range []string{"", "-O"} {
		d.shell(fmt.Sprintf("scp -F config %s -rp tree/deep/er 1.hotbay:; scp -F config %[1]s 1.hotbay:er/big .; cmp big tree/deep/er/big; rm big; hotbay exec --socket %s 1 rm -r er", flags, s.socket))
	}

	user := onScreen(t, d.command("exec ssh -F config 1.hotbay"))
	user.isRaw()
	user.press("stty size; exit 5\r")
	user.shows("30 100")
	user.exits(5)
}

func TestForward(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	_, s := l.oneNode()
	// A job is in its host's network, so this stands for a server of its own.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.Path) }))
	defer server.Close()
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	cmd, notes := s.hotbay(runArgs("--forward 0:"+port, l.gated("job"))...), &transcript{t: t}
	cmd.Stderr = notes
	must(t, cmd.Start())
	notes.shows("leads to the job's port " + port)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	answers := func() bool {
		resp, err := client.Get("http://" + strings.Fields(notes.String())[1] + "/notebook")
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return string(body) == "/notebook"
	}
	wantEqual(t, "whether it answers", answers(), true)
	s.crash()
	s.start()
	eventually(t, "it answers again", answers)
	server.Close()
	wantEqual(t, "whether a closed port answers", answers(), false)
	notes.shows("connection refused")
	l.open("job")
	must(t, cmd.Wait())
}

func TestWorkingInAnImage(t *testing.T) { workInAnImage(t, fakeLab(t, fakemaster.Options{})) }

func workInAnImage(t *testing.T, l *lab) {
	p := newPodman(t, "overlay")
	p.build(labImage, `mkdir app; printf '#!/bin/sh\necho the image has it' >app/both; chmod +x app/both`, "WORKDIR /app", "ENV PATH=/bin")
	l.plainNode("only").configure(p.section("podman", ""))
	static, err := guestPrograms() // an image has no libraries for the race detector
	must(t, err)
	d := l.schedule("lab", "--executor", static+"/hotbay/hotbay-executor").desk(`printf '#!/bin/sh\necho sent, in $PWD' | tee both >mine; chmod +x *`)
	const run = "hotbay run --image " + labImage
	wantEqual(t, "the commands that ran", d.shell(run+" ./both; "+run+" ./mine; "+run+" --get stdout ./both >/dev/null; cat stdout"),
		"the image has it\nsent, in /app\nsent, in /mnt/mesos/sandbox\n")
	out := d.shell("job=$(" + run + " -d sh -c 'touch /tmp/mark; sleep 600'); hotbay cp mine $job:/tmp; hotbay exec -t $job sh -c 'until test -e /tmp/mark; do sleep 0.1; done; /tmp/mine'")
	wantIn(t, out, "sent, in /app\r\n")
	d.kill(jobs.Job{ID: 4})
}

func TestOutputIsPushed(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	_, s := l.oneNode()
	// Its first client never reads, and the others are not held up by that.
	stalled := s.hotbay(runArgs("", "head -c 20000000 /dev/zero; echo; echo first; "+l.gated("job")+"; echo last")...)
	_, err := stalled.StdoutPipe()
	must(t, err)
	must(t, stalled.Start())
	eventually(t, "it has printed", func() bool { return len(l.journal()) == 1 })

	counted, polls := l.proxy(s, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/output") })
	logs := s.hotbay("logs", "--socket", counted, "--follow", "1")
	skipTo := follow(t, logs)
	skipTo("first")
	before := polls.Load()
	output(t, s.hotbay(runArgs("", "sleep 1")...), 0)
	// The polls that had begun before the stream was open may still come.
	if n := polls.Load() - before; n > 2 {
		t.Errorf("it has polled %d times while its output was pushed", n)
	}
	l.open("job")
	skipTo("last")
	must(t, logs.Wait())
	must(t, stalled.Process.Kill())
	_ = stalled.Wait()
}

func TestWithoutStreamsTheRestStillWorks(t *testing.T) {
	for name, c := range map[string]struct{ flags, mention string }{
		"off":         {"--streams off", "--streams=off"},
		"unreachable": {"--streams 127.0.0.1:0 --streams-advertise 127.0.0.1:1", "unable to reach the scheduler at 127.0.0.1:1"},
	} {
		t.Run(name, func(t *testing.T) {
			_, s := fakeLab(t, fakemaster.Options{}).oneNode(strings.Fields(c.flags)...)
			out, notes := output(t, s.hotbay(runArgs("", "echo out; echo err >&2; exit 3")...), 3)
			wantEqual(t, "the output", out+notes[strings.LastIndex(notes, "err"):], "out\nerr\n")
			s.submit("", forever)
			_, message := output(t, s.hotbay("exec", "2", "true"), 125)
			wantIn(t, message, c.mention)
		})
	}
}

func TestStreamsAndTheRelease(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	release := needRelease(t)
	l.plainNode("only")
	s := l.schedule("lab", "--executor", release.executor())
	s.reaches(s.submit("", forever), jobs.Running)
	_, message := output(t, s.hotbay("exec", "1", "true"), 125)
	wantIn(t, message, "too old for streams")
	s.waits(s.submit("-i", "true"), "the executor is too old")

	l.release = string(release)
	d := l.schedule("old").desk("touch file; chmod +x file")
	_, message = output(t, d.hotbay(runArgs("--put file", "true")...), 125)
	wantIn(t, message, "the scheduler is too old")
	output(t, d.hotbay("run", "./file"), 127)
}

func TestFilesOutliveTheirExecutor(t *testing.T) {
	n, s := fakeLab(t, fakemaster.Options{}).oneNode()
	s.reaches(s.submit("", "echo kept >result"), jobs.Finished)
	s.crash()
	s.start("--executor-env", "EDIT=2")
	s.reaches(s.submit("", "true"), jobs.Finished)
	eventually(t, "the first executor has left", func() bool { return len(n.executors()) == 1 })
	d := s.desk("hotbay cp 1:result .")
	wantEqual(t, "the result", d.read("result"), "kept\n")

	folders, _ := filepath.Glob(n.path("agent/frameworks/*/executors/*/runs/*/tasks/job-1.1"))
	must(t, os.RemoveAll(folders[0]))
	_, message := output(t, d.hotbay("cp", "1:result", "."), 1)
	wantIn(t, message, "no longer keeps the job's folder")
}

func TestStreamsHaveALimit(t *testing.T) {
	_, s := fakeLab(t, fakemaster.Options{}).oneNode()
	job := s.reaches(s.submit("", forever), jobs.Running)
	open := func() (io.Closer, error) { return s.Open(context.Background(), job.ID, 0, api.StreamOutput) }
	var last io.Closer
	for range 256 {
		var err error
		last, err = open()
		must(t, err)
		defer last.Close()
	}
	_, err := open()
	wantEqual(t, "the status of one more", jobs.StatusOf(err), http.StatusTooManyRequests)
	wantIn(t, err.Error(), "256 for one user")
	must(t, last.Close())
	eventually(t, "there is room again", func() bool { return s.hotbay("exec", "1", "true").Run() == nil })
}

// proxy returns a socket that leads to the scheduler's, and counts the requests that match.
func (l *lab) proxy(s *service, match func(*http.Request) bool) (socket string, count *atomic.Int64) {
	socket, count = filepath.Join(l.dir, "proxy.sock"), new(atomic.Int64)
	listener, err := net.Listen("unix", socket)
	must(l.t, err)
	server := &http.Server{Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			if r.Out.URL.Scheme, r.Out.URL.Host = "http", "hotbay"; match(r.In) {
				count.Add(1)
			}
		},
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", s.socket) }},
	}}
	go func() { _ = server.Serve(listener) }()
	l.t.Cleanup(func() { _ = server.Close() })
	return socket, count
}
