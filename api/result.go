package api

import "time"

// ResultFile is the file, in the folder of [OutputLabel], that holds a task's [Result].
const ResultFile = "result"

// Result is how a task's command ended. The executor starts to write it as soon
// as that is known, ahead of the release of the task's devices and of its terminal
// update. So a framework whose executor has died can tell whether the task has to run
// again. Readers ignore unknown fields.
type Result struct {
	Version int `json:"version"`
	// State is the terminal state, as Mesos spells it, such as "TASK_FINISHED".
	State   string `json:"state"`
	Cause   Cause  `json:"cause"`
	Message string `json:"message"`
	// Exit is as in [ExitLabel]. It is nil for a Slurm job that has none.
	Exit *int `json:"exit,omitzero"`
	// Usage is zero for a Slurm job.
	Usage Usage `json:"usage,omitzero"`
	// Ended is when the executor first knew a result. An earlier release leaves it zero.
	Ended time.Time `json:"ended,omitzero"`
}
