package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/internal/testbed/gputree"
	"github.com/hotbay/hotbay/mesos"
)

func TestALaunchWaitsForASlowNvidiaSMIThatExecutorsShare(t *testing.T) {
	h := inBest(t)
	tree := h.gpus("interval: 1h")
	tree.Misbehave("-q -x", "until [ -e go ]; do sleep 0.1; done; cat './-q -x'")
	first, second := h.start(), h.start()
	first.launch(task("job", forever, request(t, "gpu")))
	second.launch(task("impatient", forever, request(t, "gpu")))
	wantIn(t, first.await("job", mesos.TaskStarting).Message, "waiting for the first answer of plug-in nvidia")
	second.await("impatient", mesos.TaskStarting)
	second.kill("impatient")
	first.finish(task("other", "true", request(t, "raw")))

	tree.Write("smi/go", "")
	first.await("job", mesos.TaskRunning)
	second.finish(task("second", "true", request(t, "gpu:3")))
	wantEqual(t, "the calls for the layout", strings.Count(tree.Calls(), "-L\n")+strings.Count(tree.Calls(), "topo -m\n"), 2)
}

func TestNumbersInCUDAVisibleDevices(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		h.gpus("interval: 1h, cuda_devices: numbers")
		a, want := h.start(), "0,1\n"
		if h.mode == unconfined {
			want = "GPU-b,GPU-d\n"
		}
		const script = "echo $CUDA_VISIBLE_DEVICES"
		pair := request(t, "gpu:2,memory>=40GiB")
		wantEqual(t, "the variable", a.finish(task("numbers", script, pair)), want)
		uuids := specTask("uuids", api.Spec{Command: []string{"sh", "-c", script}, Devices: []api.Request{pair}, Env: map[string]string{"HOTBAY_CUDA_DEVICES": "uuids"}})
		wantEqual(t, "the job's own choice", a.finish(uuids), "GPU-b,GPU-d\n")
		wantEqual(t, "the variable with no GPU", a.finish(task("none", script)), "\n")
	})
}

// showProcesses has nvidia-smi list real processes on the first GPU.
func showProcesses(tree gputree.Tree, pids ...int) {
	for _, pid := range pids {
		tree.Link(fmt.Sprint("proc/", pid), fmt.Sprint("/proc/", pid))
	}
	tree.Install(append([]gputree.GPU{madeUpGPUs[0].With(gputree.Processes("C", 500, pids...))}, madeUpGPUs[1:]...)...)
}

func TestAGPUThatItsOwnerUsesIsTakenBackAndWithheld(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		tree := h.gpus("interval: 100ms, outside_use: preempt")
		h.reserve("--id mine --class gpu --project optics --lend --max-wait 1s")
		a := h.start()
		a.run(guest("borrower", "echo $$; "+forever, request(t, "gpu,id=GPU-a")))
		a.run(guest("neighbour", forever, request(t, "gpu,id=GPU-b")))
		a.prints("borrower", "\n")
		own, err := strconv.Atoi(strings.TrimSpace(a.stdout("borrower")))
		must(t, err)

		showProcesses(tree, own)
		runs := strings.Count(tree.Calls(), "\n")
		eventually(t, "the task's own process has been seen", func() bool { return strings.Count(tree.Calls(), "\n") > runs+2 })
		a.wentThrough("borrower", mesos.TaskRunning)

		owners := exec.CommandContext(t.Context(), "sleep", "3600")
		must(t, owners.Start())
		showProcesses(tree, own, owners.Process.Pid)
		named := fmt.Sprintf("with sleep (pid %d)", owners.Process.Pid)
		a.isPreempted("borrower", "mine", "GPU-a is used outside Hotbay", named)
		wantIn(t, a.sees("GPU-a", api.InUse).Reason, named)
		a.launch(guest("next", "true", request(t, "gpu,id=GPU-a")))
		a.ends("next", mesos.TaskDropped, api.CauseDeviceUnavailable, named)

		must(t, owners.Process.Kill())
		_ = owners.Wait() // it was killed
		a.sees("GPU-a", api.Reserved)
		a.wentThrough("neighbour", mesos.TaskRunning)
	})
}

func TestFiguresGoToMetricsAndCauseNoReport(t *testing.T) {
	h := inBest(t)
	tree := h.gpus("interval: 100ms")
	busy := func(percent int) {
		xml := fmt.Sprintf("<persistence_mode>Disabled</persistence_mode><utilization><gpu_util>%d %%</gpu_util></utilization>", percent)
		tree.Install(append([]gputree.GPU{madeUpGPUs[0].With(xml)}, madeUpGPUs[1:]...)...)
	}
	busy(25)
	a, metrics := h.start(), h.serveMetrics()
	a.run(task("job", forever, request(t, "gpu,id=GPU-a")))
	a.sees("GPU-a", api.Claimed)
	const series = `device_figure{class="gpu",device="GPU-a",figure="utilization",task="job"} `
	metrics.shows(series + "0.25")
	before := a.generation()
	busy(75)
	metrics.shows(series + "0.75")
	a.finish(task("later", "true"))
	wantEqual(t, "the report's generation", a.generation(), before)

	advice, _ := h.hotbay("doctor").CombinedOutput() // other checks may fail
	wantIn(t, string(advice), "persistence mode is off")
}

func (a *agent) generation() (n uint64) {
	a.t.Helper()
	a.until("there is a report", func(h *testbed.Heard) bool {
		n = h.Capacity.Generation
		return n > 0
	})
	return n
}

// Each spec has a device's name and its nodes on a line, as that tool lays them out.
var vendorsSpecs = map[string][]string{
	"amd-ctk":                  {"0 card0 renderD128 kfd", "1 card1 renderD129 kfd", "all card0 renderD128 card1 renderD129 kfd"},
	"nvidia-ctk":               {"0 nvidia0", "1 nvidia1", "GPU-a nvidia0", "GPU-b nvidia1", "all nvidia0 nvidia1"},
	"nvidia-ctk by type-index": {"all nvidia0 nvidia1", "gpu0 nvidia0", "gpu1 nvidia1"},
	"nvidia-ctk with MIG": {
		"0:0 nvidia0 nvidia-cap12 nvidia-cap13", "0:1 nvidia0 nvidia-cap21 nvidia-cap22", "MIG-a nvidia0 nvidia-cap12 nvidia-cap13",
		"MIG-b nvidia0 nvidia-cap21 nvidia-cap22", "all nvidia0 nvidia-cap12 nvidia-cap13 nvidia-cap21 nvidia-cap22",
	},
}

func TestVendorsCDISpecsRunTwoTasksSideBySide(t *testing.T) {
	for tool, devices := range vendorsSpecs {
		t.Run(tool, func(t *testing.T) {
			h, tree := inBest(t), gputree.New(t)
			spec, plugged := "cdiVersion: 0.6.0\nkind: v.com/gpu\ndevices:\n", byte(0)
			for _, line := range devices {
				words := strings.Fields(line)
				spec += fmt.Sprintf("- name: %q\n  containerEdits:\n    deviceNodes:\n", words[0])
				for _, node := range words[1:] {
					if _, err := os.Lstat(tree.Root + "/dev/" + node); err != nil {
						plugged++
						tree.Link("dev/"+node, h.plug(plugged).Node)
					}
					spec += fmt.Sprintf("    - path: %s/dev/%s\n", tree.Root, node)
				}
			}
			tree.Write("cdi/gpu.yaml", spec)
			h.writeConfig(fmt.Sprintf("plugins: [{builtin: cdi, dirs: [%s/cdi]}]", tree.Root))
			a := h.start()
			a.launch(task("three", "true", request(t, "v.com_gpu:3")))
			a.ends("three", mesos.TaskDropped, api.CauseDeviceUnavailable, "3 of class v.com_gpu wanted, 2 free")
			a.finish(task("both", "true", request(t, "v.com_gpu:2")))
			a.finish(task("all", "true", request(t, "v.com_gpu,id=v.com_gpu-all")))
			a.run(task("one", forever, request(t, "v.com_gpu")))
			a.sees("v.com_gpu-all", api.Claimed)
			a.run(task("two", forever, request(t, "v.com_gpu")))
			a.launch(task("third", "true", request(t, "v.com_gpu")))
			a.ends("third", mesos.TaskDropped, api.CauseDeviceUnavailable)
		})
	}
}

func TestAFaultHoldsUnderEveryID(t *testing.T) {
	h := inBest(t)
	tree := h.gpus("interval: 100ms")
	tree.Install(madeUpGPUs[0], madeUpGPUs[1], madeUpGPUs[2].With("<compute_mode>Prohibited</compute_mode>"), madeUpGPUs[3])
	a := h.start()
	wantEqual(t, "the reason", a.sees("nvidia0", api.Unhealthy).Reason, "as GPU-c, its compute mode is Prohibited")
	tree.Install(madeUpGPUs...)
	a.sees("nvidia0", api.Free)
}
