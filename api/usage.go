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
