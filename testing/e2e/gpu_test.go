package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed/gputree"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// madeUpGPUs have minors that differ from their indexes.
var madeUpGPUs = []gputree.GPU{
	{Address: "0000:1a:00.0", UUID: "GPU-a", Minor: 2, NUMA: 0, Mebibytes: 16384},
	{Address: "0000:3b:00.0", UUID: "GPU-b", Minor: 3, NUMA: 1, Mebibytes: 40960},
	{Address: "0000:8c:00.0", UUID: "GPU-c", Minor: 0, NUMA: 0, Mebibytes: 40960},
	{Address: "0000:ad:00.0", UUID: "GPU-d", Minor: 1, NUMA: 1, Mebibytes: 81920},
}

// gpus makes up a driver whose nodes lead to the rack's cards, which are then
// in no class of their own.
func (h *host) gpus(settings string) gputree.Tree {
	h.t.Helper()
	tree := gputree.New(h.t)
	tree.Install(madeUpGPUs...)
	for i, name := range []string{"nvidia0", "nvidia1", "nvidia2", "nvidia3", "nvidiactl"} {
		tree.Link("dev/"+name, h.plug(byte(i+1)).Node)
	}
	h.writeConfig(fmt.Sprintf("plugins: [{builtin: nvidia, root: %s, smi: %s, %s}]\nclasses: {raw: {glob: %[1]s/dev/nvidia0}}", tree.Root, tree.SMI(), settings))
	return tree
}

func request(t *testing.T, text string) api.Request {
	t.Helper()
	r, err := api.ParseRequest(text)
	must(t, err)
	return r
}

func TestAGPUTaskGetsExactlyItsNodes(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		tree := h.gpus("interval: 1h")
		node := func(name string) string { return tree.Root + "/dev/" + name }
		a := h.start()
		a.sees("GPU-a", api.Free)
		a.run(task("pair", obedient, request(t, "gpu:2,memory>=40GiB")))
		wantEqual(t, "the linked pair", a.ask("pair", "echo $CUDA_VISIBLE_DEVICES"), "GPU-b,GPU-d")
		wantEqual(t, "its nodes", a.ask("pair", "IFS=,; for n in $HOTBAY_DEVICE_NODES; do basename $n; done"), "nvidia3\nnvidiactl\nnvidia1")
		for _, name := range []string{"nvidia3", "nvidia1", "nvidiactl"} {
			a.opens("pair", node(name))
		}
		a.isDenied("pair", node("nvidia0"))
		a.isDenied("pair", node("nvidia2"))

		// nvidia-uvm appears with no event, and no further run of the plug-in.
		tree.Link("dev/nvidia-uvm", h.plug(9).Node)
		a.run(task("later", obedient, request(t, "gpu,id=GPU-a")))
		for _, name := range []string{"nvidia2", "nvidiactl", "nvidia-uvm"} {
			a.opens("later", node(name))
		}
		a.isDenied("later", node("nvidia0"))

		a.run(task("none", obedient))
		wantEqual(t, "the variable without GPUs", a.ask("none", `echo "[${CUDA_VISIBLE_DEVICES-unset}]"`), "[]")
		a.isDenied("none", node("nvidiactl"))
		wantEqual(t, "the variable with a GPU from a class", a.finish(task("raw", "echo ${CUDA_VISIBLE_DEVICES-unset}", request(t, "raw"))), "unset\n")
	})
}

func TestOnlyAGPUThatFallsOffTheBusIsWithdrawnAndItReturns(t *testing.T) {
	h := inBest(t)
	tree := h.gpus("interval: 100ms")
	a := h.start()
	a.sees("GPU-a", api.Free)
	a.run(task("job", forever, request(t, "gpu,id=GPU-a")))

	tree.Misbehave("-q -x -i "+madeUpGPUs[1].Address, "exit 15")
	tree.Misbehave("-q -x", "exit 15")
	wantIn(t, a.sees("GPU-b", api.Unhealthy).Reason, "fallen off the bus")
	a.finish(task("others", "true", request(t, "gpu:2")))
	tree.Install(madeUpGPUs...)
	a.sees("GPU-b", api.Free)
	a.wentThrough("job", mesos.TaskRunning)
}

func TestNvidiaSMINeverExits(t *testing.T) {
	inEach(t, onlyV1, func(t *testing.T, h *host) {
		tree := h.gpus("interval: 100ms, timeout: 2s")
		a := h.start()
		a.sees("GPU-a", api.Free)
		a.run(task("job", forever, request(t, "gpu,id=GPU-a")))

		freezer := h.freezer()
		tree.Misbehave("-q -x", fmt.Sprintf("echo $$ >%s/cgroup.procs; %s", freezer.dir, forever))
		a.seesProblem("plug-in nvidia", "an earlier run hangs")
		a.sees("GPU-b", api.Unknown)
		calls := tree.Calls()
		a.finish(task("launched", "true"))
		a.kill("job")
		must(t, os.Remove(tree.Root+"/dev/nvidia0")) // which is a reason to run again
		a.sees("GPU-c", api.Unhealthy)
		wantEqual(t, "the runs of nvidia-smi", tree.Calls(), calls)
		wantEqual(t, "those that hang", len(strings.Fields(readFile(freezer.dir+"/cgroup.procs"))), 1)

		tree.Install(madeUpGPUs...)
		freezer.thaw()
		a.sees("GPU-b", api.Free)
	})
}

func TestGPUsAreWithheldFromAnAgentThatHasItsOwn(t *testing.T) {
	h := inBest(t)
	h.gpus("interval: 1h")
	a := h.start(func(o *fakeagent.Options) { o.Info.Resources = []mesos.Resource{mesos.ScalarResource("gpus", 4)} })
	wantIn(t, a.sees("GPU-a", api.Unknown).Reason, `the agent hands out NVIDIA GPUs itself`)
	a.launch(task("job", "true", request(t, "gpu")))
	a.ends("job", mesos.TaskDropped, api.CauseDeviceUnavailable, "gpu/nvidia")
}

func TestExplain(t *testing.T) {
	h := inBest(t)
	h.gpus("interval: 1h")
	out, _ := output(t, h.hotbay("explain", "gpu:2,memory>=40GiB,prefer:numa=1"), 0)
	wantIn(t, out, "GPU-a    no       its memory is 16384MiB, which fails memory>=40GiB\n", "GPU-b    chosen", "GPU-d    chosen",
		"GPU-c    fits     it is free and meets the constraints, but others are as good or better; not preferred: its numa is 0")
	out, complaint := output(t, h.hotbay("explain", "--json", `{"class":"gpu","count":3,"same":"group"}`), 1)
	wantIn(t, out, `{"request":{"class":"gpu","count":3,"same":"group"},"devices":[{"id":"GPU-a","verdict":"fits"`)
	wantIn(t, complaint, "no 3 have the same group")
	_, complaint = output(t, h.hotbay("explain", "gpu,memory>=40X"), 1)
	wantIn(t, complaint, "a size such as 40GiB")
}
