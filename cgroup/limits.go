package cgroup

import (
	"math"
	"os"
	"path/filepath"

	"github.com/containerd/cgroups/v3/cgroup1"
	"github.com/containerd/cgroups/v3/cgroup2"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// Limits bound a group. Zero means no bound.
type Limits struct {
	// CPUShare is the group's weight when CPUs are contended, in CPUs.
	CPUShare float64
	// CPUs is the most CPU time that it gets, in CPUs.
	CPUs float64
	// Memory is in bytes. A group with a memory limit gets no swap beyond it.
	Memory int64
	// Pids counts processes and threads.
	Pids int64
}

const cpuPeriod uint64 = 100_000 // µs

func scale(cpus, factor, lowest, highest float64) uint64 {
	return uint64(min(max(math.Round(cpus*factor), lowest), highest))
}

func (l Limits) cpuQuota() *int64 {
	if l.CPUs == 0 {
		return nil
	}
	return new(int64(scale(l.CPUs, float64(cpuPeriod), 1000, 1<<40)))
}

func exists(dir, file string) bool {
	_, err := os.Stat(filepath.Join(dir, file))
	return err == nil
}

// createV1 makes the cgroups, and returns a gauge if memory is limited.
func createV1(h *hierarchy, l Limits) (memoryGauge, error) {
	resources := &specs.LinuxResources{CPU: &specs.LinuxCPU{}, Memory: &specs.LinuxMemory{}, Pids: &specs.LinuxPids{Limit: &l.Pids}}
	if l.CPUShare > 0 {
		resources.CPU.Shares = new(scale(l.CPUShare, 1024, 2, 1<<18))
	}
	if l.CPUs > 0 {
		resources.CPU.Period, resources.CPU.Quota = new(cpuPeriod), l.cpuQuota()
	}
	if l.Memory > 0 {
		resources.Memory.Limit = &l.Memory
		if exists(filepath.Dir(h.dir(memory)), "memory.memsw.limit_in_bytes") {
			resources.Memory.Swap = &l.Memory
		}
	}
	var subsystems []cgroup1.Subsystem
	for _, s := range []cgroup1.Subsystem{
		cgroup1.NewNamed(cgroupRoot, cgroup1.Devices), // for the folder: see setRules
		cgroup1.NewCpu(cgroupRoot), cgroup1.NewCpuacct(cgroupRoot), cgroup1.NewMemory(cgroupRoot), cgroup1.NewPids(cgroupRoot),
	} {
		if h.has(controller(s.Name())) {
			subsystems = append(subsystems, s)
		}
	}
	group, err := cgroup1.New(
		func(name cgroup1.Name) (string, error) { return h.places[controller(name)].path, nil },
		resources,
		cgroup1.WithHierarchy(func() ([]cgroup1.Subsystem, error) { return subsystems, nil }))
	if err != nil || l.Memory == 0 || !h.has(memory) {
		return nil, err
	}
	return newGaugeV1(group, h.dir(memory))
}

// createV2 is createV1's twin. It avoids cgroup2.NewManager, which would write
// to every ancestor.
func createV2(h *hierarchy, l Limits) (memoryGauge, error) {
	p := h.places[devices]
	if err := os.Mkdir(p.dir(), 0o755); err != nil {
		return nil, err
	}
	resources := &cgroup2.Resources{CPU: &cgroup2.CPU{}}
	if h.has(cpu) && l.CPUShare > 0 {
		resources.CPU.Weight = new(scale(l.CPUShare, 100, 1, 10_000))
	}
	if h.has(cpu) && l.CPUs > 0 {
		resources.CPU.Max = cgroup2.NewCPUMax(l.cpuQuota(), new(cpuPeriod))
	}
	if h.has(pids) && l.Pids > 0 {
		resources.Pids = &cgroup2.Pids{Max: l.Pids}
	}
	if h.has(memory) && l.Memory > 0 {
		// Reaching memory.max would count as an OOM in every ancestor, and a
		// Mesos agent answers that by destroying all the executor's tasks.
		resources.Memory = &cgroup2.Memory{High: &l.Memory}
		if exists(p.dir(), "memory.swap.max") {
			resources.Memory.Swap = new(int64(0))
		}
	}
	group, err := cgroup2.Load(p.path, cgroup2.WithMountpoint(p.mount))
	if err == nil {
		err = group.Update(resources)
	}
	if err != nil || resources.Memory == nil {
		return nil, err
	}
	return newGaugeV2(group, p.dir(), l.Memory)
}
