package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/internal/testbed/gputree"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

func TestGuide(t *testing.T) {
	t.Parallel()
	t.Run("GettingStarted", guideGettingStarted)
	t.Run("BoardLab", guideBoardLab)
	t.Run("CI", guideCI)
	t.Run("GPUTeam", guideGPUTeam)
	t.Run("LentServer", guideLentServer)
	t.Run("SlurmSite", guideSlurmSite)
	t.Run("ToACluster", guideToACluster)
}

func newGuide(t *testing.T, hostname string) guide {
	t.Helper()
	confinedModes(t)
	t.Parallel()
	return guide{machine: newMachine(t, hostname), moreConfig: noGPUs, actions: map[string]func(){}}
}

// usbBus makes virtual cards that are named like the ports of that USB bus.
type usbBus struct {
	t *testing.T
	testbed.Rack
	cards map[int]testbed.Card
}

func newUSBBus(t *testing.T, number int, ports ...int) usbBus {
	t.Helper()
	rack, err := testbed.NewKernelRack(fmt.Sprint(number, "-"), false)
	must(t, err)
	t.Cleanup(func() { must(t, rack.Close()) })
	bus := usbBus{t, rack, map[int]testbed.Card{}}
	for _, port := range ports {
		bus.plug(port)
	}
	return bus
}

func (b usbBus) plug(port int) {
	card, err := b.Plug(port, byte(port))
	must(b.t, err)
	b.cards[port] = card
}

func (b usbBus) pull(port int) { must(b.t, b.Pull(b.cards[port])) }

func (b usbBus) config(class string) string {
	return fmt.Sprintf("classes:\n  %s:\n    %s\n%s", class, b.Class(), noGPUs)
}

// installGPUs makes up a driver on five cards, of which the last is the control node.
func (g *guide) installGPUs(cards ...testbed.Card) {
	tree := gputree.New(g.t)
	tree.Install(madeUpGPUs...)
	must(g.t, os.Chmod(filepath.Dir(tree.Root), 0o755)) // users read the driver too
	for i, name := range []string{"nvidia2", "nvidia3", "nvidia0", "nvidia1", "nvidiactl"} {
		if i == len(cards) {
			cards = append(cards, g.plug(byte(i+1)))
		}
		tree.Link("dev/"+name, cards[i].Node)
	}
	g.moreConfig = fmt.Sprintf("plugins: [{builtin: nvidia, root: %s, smi: %s}]\n", tree.Root, tree.SMI())
	g.write(machineConfig, g.moreConfig)
}

func guideGettingStarted(t *testing.T) {
	g, bus := newGuide(t, "lab1"), newUSBBus(t, 3)
	// TestInitWritesAClassForTheCardThatArrives has the real one, which needs the machine to itself.
	g.actions["init"] = func() {
		bus.plug(1)
		g.write(machineConfig, bus.config("card"))
	}
	g.actions["pull the card"] = func() { bus.pull(1) }
	g.actions["plug another"] = func() { bus.plug(2) }
	g.follow("getting-started.md")
}

func guideBoardLab(t *testing.T) {
	g, bus := newGuide(t, "lab1"), newUSBBus(t, 1, 2, 3)
	g.standIns = []string{`usb_ports: ["1-2", "1-3"]`, bus.Class(), "/usr/share/doc/hotbay/examples/power/usb-port", "/bin/true"}
	g.actions["pull ernie"] = func() { bus.pull(3) }
	g.follow("guides/board-lab.md")
}

func guideCI(t *testing.T) {
	g := newGuide(t, "lab1")
	g.write(machineConfig, newUSBBus(t, 2, 1, 2).config("board")+"devices: {board-port-2-1: {name: bert}, board-port-2-2: {name: ernie}}")
	g.standIns = []string{":9850", ":" + freePort(t)}
	g.follow("guides/ci.md")
}

func guideGPUTeam(t *testing.T) {
	g := newGuide(t, "gpu1")
	g.installGPUs()
	g.follow("guides/gpu-team.md")
}

func guideLentServer(t *testing.T) {
	g := newGuide(t, "gpu1")
	g.installGPUs()
	g.follow("guides/lent-server.md")
}

func guideSlurmSite(t *testing.T) {
	needSlurm(t)
	g := newGuide(t, "node1")
	s := startSlurm(g.host, "node: node1", slurmSetup{})
	for _, name := range []string{"slurm.conf", "gres.conf", "cgroup.conf"} {
		if path := filepath.Join(filepath.Dir(s.conf()), name); exists(path) {
			g.write("/etc/slurm/"+name, readFile(path))
		}
	}
	g.installGPUs(append(slices.Clone(s.cards), s.private)...)
	g.standIns = []string{
		"/scratch", s.shared,
		"slurm:\n", "slurm:\n  interval: 200ms\n  timeout: 1m\n",
		"/dev/nvidia", filepath.Dir(s.conf()) + "/gpu",
		"gres:gpu", "gres/gpu", // as Slurm prints it from 23.11
	}
	g.follow("guides/slurm-site.md")
}

func guideToACluster(t *testing.T) {
	g, second := newGuide(t, "lab1"), newMachine(t, "lab2")
	g.write(machineConfig, newUSBBus(t, 4, 1).config("card"))
	second.write(machineConfig, newUSBBus(t, 5, 1, 2).config("card"))
	l := serialLab(t, fakemaster.Options{})
	g.standIns = []string{"mesos1:5050", l.master}
	g.actions["start the agents"] = func() {
		for _, m := range []*machine{g.machine, second} {
			// nsenter leaves the sandbox, in which the executor has to start.
			enter := slices.Concat([]string{"sh", "-c", `SANDBOX=$PWD exec "$@"`, "sh"}, m.enter(0), []string{"sh", "-c", `cd "$SANDBOX" && exec "$@"`, "sh"})
			_, err := l.fake.AddAgent(fakemaster.Agent{
				Hostname: m.name, WorkDir: m.path("agent"), Wrapper: m.container.command(enter...),
				Resources: []mesos.Resource{mesos.ScalarResource("cpus", 8), mesos.ScalarResource("mem", 16384), mesos.ScalarResource("disk", 100)},
			})
			must(t, err)
		}
	}
	g.follow("guides/to-a-cluster.md")
}
