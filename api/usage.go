package api

import "strconv"

// Usage is what a task's processes have used so far.
type Usage struct {
	// CPUTime is user and system time together.
	CPUTime Duration `json:"cpu_time"`
	// PeakMem is in MiB. Where a cgroup counts it, it includes the task's page cache.
	PeakMem float64 `json:"peak_mem"`
}

// Labels returns [CPUTimeLabel] and [PeakMemLabel].
func (u Usage) Labels() map[string]string {
	cpuTime, _ := u.CPUTime.MarshalText() // it does not fail
	return map[string]string{CPUTimeLabel: string(cpuTime), PeakMemLabel: strconv.FormatFloat(u.PeakMem, 'f', -1, 64)}
}

// UsageOf reads a terminal update's labels, as in UsageOf(status.Labels.Get). It is zero
// if the command has not run here, or if the executor's release measures nothing.
func UsageOf(label func(key string) string) Usage {
	var u Usage
	mem, err := strconv.ParseFloat(label(PeakMemLabel), 64)
	if err != nil || !(mem >= 0 && mem <= maxAmount) || u.CPUTime.UnmarshalText([]byte(label(CPUTimeLabel))) != nil {
		return Usage{}
	}
	u.PeakMem = mem
	return u
}

// HostUsage is what an executor sends on a [StreamUsage].
type HostUsage struct {
	// Tasks are the executor's own that run on its host, by id.
	Tasks []TaskUsage `json:"tasks"`
	// Figures are those of all the host's devices, by id.
	Figures map[string]Figures `json:"figures,omitempty"`
}

// TaskUsage is what a running task uses now.
type TaskUsage struct {
	Task string `json:"task"`
	User string `json:"user"`
	Usage
	// CPUs is how many it has kept busy in the last moment. Mem is in MiB, and leaves
	// out page cache that has not been used lately.
	CPUs float64 `json:"cpus"`
	Mem  float64 `json:"mem"`
	// GivenCPUs and GivenMem are its resources.
	GivenCPUs float64       `json:"given_cpus"`
	GivenMem  float64       `json:"given_mem"`
	Devices   []DeviceUsage `json:"devices,omitempty"`
}

// DeviceUsage is one of a task's devices. The figures of a shared one count its other holders too.
type DeviceUsage struct {
	ID      string  `json:"id"`
	Name    string  `json:"name,omitzero"`
	Figures Figures `json:"figures,omitempty"`
}
