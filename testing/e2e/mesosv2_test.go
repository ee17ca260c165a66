package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/mesos"
)

// crashAgent returns once the agent's latest run has logged the text, and is dead.
func (m *realMesos) crashAgent(after string) {
	m.t.Helper()
	log := fmt.Sprintf("/proc/%d/fd/2", m.agent.Process.Pid)
	eventually(m.t, "the agent has logged "+after, func() bool { return strings.Contains(readFile(log), after) })
	must(m.t, m.agent.Process.Kill())
	_ = m.agent.Wait()
}

// A hybrid host has no v2 controller but that for devices, which is enough for this.
func TestMesosAgentRestartsOnV2(t *testing.T) {
	needMesos(t)
	if !slices.Contains(confinedModes(t), v2) {
		t.Skip("needs cgroup v2")
	}
	m := newRealMesosOn(t, v2)
	kept, other := m.plug(1), m.plug(2)
	m.agentFlags = slices.DeleteFunc(m.agentFlags, func(flag string) bool { return strings.HasPrefix(flag, "--agent_subsystems=") })
	m.set("isolation", "cgroups/devices")
	m.set("allowed_devices", fmt.Sprintf(`{"allowed_devices":[{"device":{"path":%q},"access":{"read":true,"write":true}},`+
		`{"device":{"path":%q},"access":{"read":true,"write":true}}]}`, kept.Node, other.Node))
	const recovered, recovering = "Finished recovery", "Cleaning up orphan container"
	restart := func(after ...string) {
		t.Helper()
		for _, text := range after {
			m.crashAgent(text)
			m.startAgent()
		}
		eventually(t, "the agent is back", func() bool {
			return strings.Contains(readFile(fmt.Sprintf("/proc/%d/fd/2", m.agent.Process.Pid)), "Re-registered with master")
		})
	}
	s := m.schedule()
	restart(recovered)
	s.run(task("long", obedient, the(kept)))
	restart(recovered)
	restart(recovered, recovering, "Recovering isolators")
	s.opens("long", "$HOTBAY_DEVICE_NODES")
	s.isDenied("long", other.Node)
	s.wentThrough("long", mesos.TaskRunning)

	s.replacesAKilledExecutor(other)
	s.run(task("orphan", "echo $PPID; setsid sleep 600 & "+forever, the(kept)))
	s.prints("orphan", "\n")
	m.crashAgent(recovered)
	executor, err := strconv.Atoi(strings.TrimSpace(s.stdout("orphan")))
	must(t, err)
	must(t, syscall.Kill(executor, syscall.SIGKILL))
	m.startAgent()
	s.over("orphan")
	eventually(t, "the agent has removed the containers", func() bool { return !exists(m.container.dirs[0] + "/mesos/*-*") })
	s.finishesOnANewExecutor("last", kept)
}
