package api

// The labels on a status update.
const (
	// CauseLabel is on every terminal update, and holds a [Cause].
	CauseLabel = "hotbay.cause"
	// DevicesLabel lists the ids that the task was given, comma-separated.
	DevicesLabel = "hotbay.devices"
	// NamesLabel is like DevicesLabel, with a device's name in place of its id. It is
	// there only if one of them has a name.
	NamesLabel = "hotbay.device_names"
	// UnpluggedLabel goes with [CauseDeviceRemoved], and holds that device's id.
	UnpluggedLabel = "hotbay.unplugged"
	// ExitLabel is on the terminal update of a task whose command ran. It holds
	// the exit status as a shell would give it: 128 and the signal's number, if
	// one ended it.
	ExitLabel = "hotbay.exit"
	// CPUTimeLabel and PeakMemLabel go with ExitLabel, except for a Slurm job. See [UsageOf].
	CPUTimeLabel = "hotbay.cpu_time"
	PeakMemLabel = "hotbay.peak_mem"
	// OutputLabel is the folder, as the agent sees it, with the task's "stdout"
	// and "stderr". Unlike those in its own folder, the task cannot swap them
	// for links to other files.
	OutputLabel = "hotbay.output"
	// SlurmJobLabel is the id of the task's Slurm job, or of its placeholder.
	SlurmJobLabel = "hotbay.slurm_job"
	// DeadlineLabel is when Slurm's limits will end the task, in RFC 3339, if that may be before its own time limit.
	DeadlineLabel = "hotbay.deadline"
	// BorrowedLabel lists the reservations that the task borrowed from when it started.
	BorrowedLabel = "hotbay.borrowed"
	// ReservationLabel is the one for which it was preempted.
	ReservationLabel = "hotbay.reservation"
)

// Cause tells a program why a task ended. Later releases may add more.
type Cause string

// Causes of TASK_FINISHED.
const (
	// CauseExited also goes with TASK_FAILED, when the exit status is not 0.
	CauseExited Cause = "exited"
	// CauseRotated ends a capacity task that has used up its byte budget.
	CauseRotated Cause = "rotated"
	// CauseSuperseded ends a capacity task when another is launched.
	CauseSuperseded Cause = "superseded"
)

// Causes of TASK_ERROR: the task cannot work on this host as it is written.
const (
	CauseInvalidSpec    Cause = "invalid-spec"
	CauseUnsupported    Cause = "unsupported"
	CauseUnknownClass   Cause = "unknown-class"
	CauseUnknownUser    Cause = "unknown-user"
	CauseUnknownImage   Cause = "unknown-image"
	CauseInvalidCommand Cause = "invalid-command"
	CauseSlurmRefused   Cause = "slurm-refused"
)

// Causes of TASK_DROPPED, or of TASK_LOST for a framework that is not
// partition-aware: the task never ran, and may be tried again.
const (
	CauseDeviceUnavailable Cause = "device-unavailable"
	// CauseReserved means that nothing but a reservation was in its way.
	CauseReserved Cause = "reserved"
	// CauseSlurmBusy means that Slurm has no room now, or does not answer.
	CauseSlurmBusy Cause = "slurm-busy"
	// CauseShutdown goes with TASK_KILLED when the task had been accepted.
	CauseShutdown Cause = "shutdown"
)

// Causes of TASK_FAILED.
const (
	CauseDeviceRemoved Cause = "device-removed"
	CauseOutOfMemory   Cause = "out-of-memory"
	CauseTimeLimit     Cause = "time-limit"
	// CauseOutputLimit means that the task has written more output than the host
	// allows one task, or than its disk has room for.
	CauseOutputLimit Cause = "output-limit"
	// CausePrepareFailed means that a plug-in could not make a device ready.
	CausePrepareFailed Cause = "prepare-failed"
	// CauseHostFault means that the host needs its operator: the config is
	// broken, the ledger cannot be written, or isolation cannot be enforced.
	CauseHostFault Cause = "host-fault"
	// CauseSlurmRevoked means that Slurm has ended the task's placeholder, or has
	// preempted its job.
	CauseSlurmRevoked Cause = "slurm-revoked"
	// CauseSlurmCancelled means that someone has cancelled its job in Slurm, or
	// that Slurm has no record of it.
	CauseSlurmCancelled Cause = "slurm-cancelled"
	// CauseNodeFailure means that a node of its Slurm job has failed.
	CauseNodeFailure Cause = "node-failure"
)

// Causes of TASK_KILLED.
const (
	CauseKilled      Cause = "killed"
	CauseUnhealthy   Cause = "unhealthy"
	CauseGroupFailed Cause = "group-failed"
	// CausePreempted ends a borrower, because an owner wants back what it has.
	CausePreempted Cause = "preempted"
)
