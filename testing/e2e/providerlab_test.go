package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/testing/fakemaster"
)

// brisk turns offers on, with little time between changes.
const brisk = "offers: {interval: 50ms}"

func whoami(t *testing.T) string {
	me, err := user.Current()
	must(t, err)
	return me.Username
}

// offersLab is a fake lab in which offers are rescinded, so that launches may be refused.
func offersLab(t *testing.T) *lab {
	l := fakeLab(t, fakemaster.Options{})
	l.racy = true
	return l
}

func (l *lab) addressOf(n *node) string {
	if l.fake != nil {
		return l.fake.AgentAddress(n.id)
	}
	i := slices.IndexFunc(n.agent.agentFlags, func(flag string) bool { return strings.HasPrefix(flag, "--port=") })
	return "127.0.0.1:" + strings.TrimPrefix(n.agent.agentFlags[i], "--port=")
}

func (l *lab) restartAgent(n *node) {
	if l.fake != nil {
		l.fake.RestartAgent(n.id)
		return
	}
	must(l.t, n.agent.agent.Process.Kill())
	_ = n.agent.agent.Wait()
	n.agent.startAgent()
}

// agentLog is that of every run of a real agent.
func (n *node) agentLog() (text string) {
	logs, _ := filepath.Glob(n.path("mesos-agent*"))
	for _, log := range logs {
		text += readFile(log)
	}
	return text
}

// provider is a "hotbay provider".
type provider struct {
	*node
	lab     *lab
	flags   []string
	process *exec.Cmd
}

func (l *lab) provide(n *node, flags ...string) *provider {
	t := l.t
	t.Helper()
	p := &provider{node: n, lab: l, flags: append([]string{"provider", "--config", n.path("config.yaml"), "--agent", l.addressOf(n)}, flags...)}
	t.Cleanup(func() {
		if log := p.log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic:") || strings.Contains(log, "has refused a call") {
			t.Errorf("the provider is at fault:\n%s", log)
		} else if t.Failed() {
			t.Logf("the provider's log:\n%s", log[max(0, len(log)-3000):])
		}
	})
	l.providers = append(l.providers, p)
	t.Cleanup(l.close)
	p.start()
	return p
}

func (p *provider) log() string { return readFile(p.path("provider.log")) }

// totals counts those that have been sent.
func (p *provider) totals() int { return strings.Count(p.log(), "the total has changed") }

// start returns once it has sent a total.
func (p *provider) start() {
	t := p.t
	t.Helper()
	log, err := os.OpenFile(p.path("provider.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	must(t, err)
	defer log.Close()
	before := p.totals()
	p.process = exec.Command(p.lab.daemon(), p.flags...)
	p.process.Env, p.process.Stderr = append(os.Environ(), "GORACE=atexit_sleep_ms=0"), log
	must(t, p.process.Start())
	eventually(t, "the provider has sent a total", func() bool { return p.totals() > before })
}

func (p *provider) stop() {
	p.t.Helper()
	must(p.t, p.process.Process.Signal(syscall.SIGTERM))
	must(p.t, p.process.Wait())
}

// kill leaves the relay to itself.
func (p *provider) kill() {
	p.t.Helper()
	must(p.t, p.process.Process.Kill())
	_ = p.process.Wait()
}

// killWithRelay gives the agent no warning.
func (p *provider) killWithRelay() {
	p.t.Helper()
	must(p.t, syscall.Kill(p.relay(), syscall.SIGKILL))
	p.kill()
}

func (p *provider) relay() int {
	p.t.Helper()
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		if strings.HasSuffix(readFile(dir+"/cmdline"), "\x00relay\x00") && strings.Contains(readFile(dir+"/status"), fmt.Sprintf("\nPPid:\t%d\n", p.process.Process.Pid)) {
			pid, err := strconv.Atoi(filepath.Base(dir))
			must(p.t, err)
			return pid
		}
	}
	p.t.Fatal("the provider has no relay")
	return 0
}

func (p *provider) state() string { return readFile(p.path("state/provider/state.json")) }

// shows waits until hotbay devices has a line with the id and those words.
func (n *node) shows(id string, words ...string) {
	n.t.Helper()
	eventually(n.t, fmt.Sprintf("%s is shown with %q", id, words), func() bool {
		out, _ := output(n.t, n.hotbay("devices"), 0)
		return slices.ContainsFunc(strings.Split(out, "\n"), func(line string) bool {
			return strings.HasPrefix(line, id+" ") && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) })
		})
	})
}
