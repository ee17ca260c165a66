package nvidia

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/outside"
)

// heavyGraphics is the memory, in MiB, from which a process that only draws counts as a
// use. Every window on a desktop holds a little.
const heavyGraphics = 1024

// read takes what nvidia-smi -q says of the GPU.
func (g *gpu) read(t *tree, procfs string) {
	g.UUID = cmp.Or(t.uuid("uuid", "gpu_uuid"), g.UUID)
	g.Minor = cmp.Or(t.number("minor_number"), g.Minor)
	g.Attributes["model"] = cmp.Or(t.get("product_name"), g.Attributes["model"])
	g.Attributes["arch"] = t.get("product_architecture")
	g.Attributes["memory"] = memoryIn(t)
	g.Attributes["persistence"] = strings.ToLower(t.get("persistence_mode"))
	g.Partitioned = t.get("mig_mode/current_mig", "mig_mode/current") == "Enabled"
	g.Figures = figuresIn(t, t)
	for _, mig := range t.all("mig_devices/mig_device", "mig_device") {
		if id := mig.number("gpu_instance_id"); id != "" {
			g.Instances = append(g.Instances, instance{
				Memory: memoryIn(mig), GPUInstance: id, Compute: mig.number("compute_instance_id"),
				Multiprocessors: mig.number("device_attributes/shared/multiprocessor_count"),
				activity:        activity{Figures: figuresIn(mig, t)},
			})
		}
	}
	g.readProcesses(t, procfs)
	g.Faults = faultsIn(t)
	g.needsNoRecovery = t.get("gpu_recovery_action") == "None"
	g.hasSoundMemory = g.Faults == nil && t.get("remapped_rows/remapped_row_pending", "remapped_rows/pending", "gpu_reset_status/reset_required") == "No"
	if t.says("GPU is lost") {
		g.Lost = cmp.Or(g.Lost, "the driver says that it is lost")
	}
}

func memoryIn(t *tree) string {
	if size, known := t.amount("MiB", "fb_memory_usage/total", "shared_fb_memory_usage/total"); known {
		return fmt.Sprint(size, "MiB")
	}
	return ""
}

// figuresIn takes the report of a GPU or an instance, and that of the whole GPU.
func figuresIn(own, whole *tree) api.Figures {
	figures := api.Figures{}
	if percent, known := own.amount("%", "utilization/gpu_util", "utilization/gpu"); known {
		figures[api.FigureUtilization] = float64(percent) / 100
	}
	if size, known := own.amount("MiB", "fb_memory_usage/used", "shared_fb_memory_usage/used"); known {
		figures[api.FigureMemoryUsed] = float64(size << 20)
	}
	if degrees, known := whole.amount("C", "temperature/gpu_temp", "temperature/gpu_current_temp"); known {
		figures[api.FigureTemperature] = float64(degrees)
	}
	return figures
}

// readProcesses gives a process to its instance, or to all if nvidia-smi names none.
func (g *gpu) readProcesses(t *tree, procfs string) {
	for _, listed := range processesIn(t) {
		pid, _ := strconv.Atoi(listed.number("pid"))
		memory, _ := listed.amount("MiB", "used_memory", "used_gpu_memory")
		if listed.get("type") == "G" && memory < heavyGraphics {
			continue
		}
		process, isOutside := outside.Find(procfs, pid)
		if !isOutside {
			continue
		}
		g.Outsiders = append(g.Outsiders, process)
		outer, inner := listed.number("gpu_instance_id"), listed.number("compute_instance_id")
		for i := range g.Instances {
			if in := &g.Instances[i]; outer == "" || in.GPUInstance == outer && (inner == "" || in.Compute == inner) {
				in.Outsiders = append(in.Outsiders, process)
			}
		}
	}
}

// processesIn gives the text's processes the XML's shape. There, a process is its
// instance's ids and then its pid, with the rest below the pid.
func processesIn(t *tree) []*tree {
	processes := t.all("processes/process_info")
	for _, section := range t.all("processes") {
		var before []*tree
		for _, line := range section.Children {
			if line.XMLName.Local != "process_id" {
				before = append(before, line)
				continue
			}
			pid := &tree{Value: line.Value}
			pid.XMLName.Local = "pid"
			processes = append(processes, &tree{Children: slices.Concat(before, []*tree{pid}, line.Children)})
			before = nil
		}
	}
	return processes
}
