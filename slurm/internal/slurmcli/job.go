package slurmcli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/hotbay/hotbay/internal/leaf/size"
)

// JobState is Slurm's own.
type JobState string

// The states that Hotbay tells apart.
const (
	Pending     JobState = "PENDING"
	Running     JobState = "RUNNING"
	Suspended   JobState = "SUSPENDED"
	Completing  JobState = "COMPLETING"
	Completed   JobState = "COMPLETED"
	Failed      JobState = "FAILED"
	Cancelled   JobState = "CANCELLED"
	Timeout     JobState = "TIMEOUT"
	Deadline    JobState = "DEADLINE"
	OutOfMemory JobState = "OUT_OF_MEMORY"
	NodeFail    JobState = "NODE_FAIL"
	BootFail    JobState = "BOOT_FAIL"
	Preempted   JobState = "PREEMPTED"
)

// Ended takes a state that it does not know for one that still holds its nodes.
func (s JobState) Ended() bool {
	switch s {
	case Completed, Failed, Cancelled, Timeout, Deadline, OutOfMemory, NodeFail, BootFail, Preempted:
		return true
	default:
		return false
	}
}

// Runs includes the words that squeue has for a running job while it does something to it.
func (s JobState) Runs() bool {
	return s == Running || s == "CONFIGURING" || s == "SIGNALING" || s == "RESIZING"
}

// Job is one job, or one task of an array.
type Job struct {
	ID         int64    `json:"id"`
	Restarts   int64    `json:"restarts,omitzero"`
	State      JobState `json:"state"`
	Reason     string   `json:"reason,omitzero"`
	UID        int64    `json:"uid"`
	User       string   `json:"user"`
	Partitions []string `json:"partitions"`
	// NodeList is such as n[1-4], and Nodes how many it has or wants.
	NodeList string `json:"node_list,omitzero"`
	Nodes    int64  `json:"nodes"`
	// CPUs and Mem are for all of them. Mem is 0 where Slurm does not track it.
	CPUs int64 `json:"cpus"`
	Mem  int64 `json:"mem"`
	// NodeGRES is what it has asked for on each node, and OtherGRES in any other way.
	NodeGRES  []GRES `json:"node_gres,omitempty"`
	OtherGRES []GRES `json:"other_gres,omitempty"`
	// Name is whatever its user chose.
	Name string `json:"name,omitzero"`
	// Part is such as 7_2 for a task of an array, or 7+0 for part of a heterogeneous
	// job. The ID of one of those stands for all the others too.
	Part string `json:"part,omitzero"`
	// Submitted and Ends are in Unix seconds. Ends is 0 with no time limit.
	Submitted int64              `json:"submitted,omitzero"`
	Ends      int64              `json:"ends,omitzero"`
	Exit      syscall.WaitStatus `json:"-"`
	// Preempted, if not 0, is when Slurm picked it to make way. It may still run, for a GraceTime.
	Preempted int64 `json:"preempted,omitzero"`
	// Placeholder is true of a job that is on record as one of this host's placeholders.
	Placeholder bool `json:"placeholder,omitzero"`
	// Where is left out of JSON, since it is its user's own text.
	Where Where `json:"-"`
}

// Where is what a job has asked of its nodes.
type Where struct {
	// Required and Excluded are lists such as n[1-4].
	Required, Excluded string
	// MayExclude is true before 24.05, where only [Client.Exclusions] tells what is Excluded.
	MayExclude bool
	// Constraint is such as "a100&(ib|opa)".
	Constraint, Reservation string
}

// QueueFields are what squeue is asked for, in order.
var QueueFields = strings.Fields("JobID RestartCnt State Reason UserID UserName Partition NodeList NumNodes NumCPUs " +
	"tres-alloc tres-per-node tres-per-job tres-per-task tres-per-socket exit_code Name JobArrayID SubmitTime EndTime " +
	"ReqNodes ExcNodes Feature Reservation PreemptTime")

func parseQueue(fields []string) (jobs []Job, err error) {
	for ; len(fields) > len(QueueFields); fields = fields[len(QueueFields):] {
		job, err := parseJob(fields[:len(QueueFields)])
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	if rest := strings.TrimSpace(strings.Join(fields, "|")); rest != "" {
		return nil, unreadable("squeue", rest, errors.New("it does not have the fields that were asked for"))
	}
	return jobs, nil
}

var partSyntax = pattern(`^\d+[_+]\d+$`)

func parseJob(f []string) (Job, error) {
	r := record{command: "squeue"}
	line := strings.Join(f, "|")
	// A pending job may want a range of nodes.
	least := func(text string) string { return strings.Split(strings.TrimSpace(text), "-")[0] }
	job := Job{
		ID: r.parseNumber(line, "JobID", least(f[0])), Restarts: r.parseNumber(line, "RestartCnt", f[1]), State: JobState(f[2]), Reason: f[3],
		UID: r.parseNumber(line, "UserID", f[4]), User: f[5], Partitions: split(f[6]), NodeList: f[7],
		Mem: tres(f[10], "mem", size.MiB), Exit: parseExit(f[15]), Name: f[16],
		Part: partSyntax().FindString(f[17]), Submitted: r.parseNumber(line, "SubmitTime", f[18]),
	}
	job.Ends, _ = strconv.ParseInt(f[19], 10, 64) // else it is a word, such as NONE
	job.Preempted, _ = strconv.ParseInt(f[24], 10, 64)
	job.Where = Where{Required: orNothing(f[20]), Excluded: orNothing(f[21]), Constraint: orNothing(f[22]), Reservation: orNothing(f[23])}
	var nodesOK, cpusOK bool
	job.Nodes, nodesOK = parseSize(least(f[8]), 1)
	job.CPUs, cpusOK = parseSize(least(f[9]), 1)
	if !nodesOK || !cpusOK {
		r.fail(line, errors.New("NumNodes or NumCPUs is not a number"))
	}
	_, err := expand(job.NodeList)
	r.fail(line, err)
	// What a user has asked for is only a hint, so an odd spelling must not fail the poll.
	job.NodeGRES, _ = parseGRES(f[11])
	for _, text := range f[12:15] {
		others, _ := parseGRES(text)
		// From 23.11, --cpus-per-task is listed among them.
		job.OtherGRES = append(job.OtherGRES, slices.DeleteFunc(others, func(g GRES) bool { return g.Name == "cpu" })...)
	}
	return job, r.err
}

func orNothing(text string) string {
	if isNothing(text) {
		return ""
	}
	return text
}

// parseExit reads a wait status or, as later releases print it, STATUS:SIGNAL.
func parseExit(text string) syscall.WaitStatus {
	first, second, apart := strings.Cut(text, ":")
	status, _ := strconv.ParseUint(first, 10, 32)
	if signal, _ := strconv.ParseUint(second, 10, 7); signal > 0 {
		return syscall.WaitStatus(signal)
	} else if apart {
		return syscall.WaitStatus(status << 8)
	}
	return syscall.WaitStatus(status)
}

// Allocation is what a job has on one node.
type Allocation struct {
	CPUs int64 `json:"cpus"`
	Mem  int64 `json:"mem"`
	// GRES has an entry for each name that it may be using there. Slurm forgets
	// the indexes as soon as the job starts to end.
	GRES []GRES `json:"gres,omitempty"`
}

var (
	// block is the line of a job's minimums, which every record has, and those
	// before it that say what the job has on its nodes.
	block      = pattern(`(?m)^(?: +JOB_GRES=.*\n)?(?: +Nodes=.*\n)* +MinCPUsNode=.*`)
	nodeLine   = pattern(`(?m)^ +Nodes=(\S+) CPU_IDs=(\S*) Mem=(\d+) GRES(?:_IDX)?=(\S*)`)
	totalGRES  = pattern(`(?m)^ +JOB_GRES=(\S*)`)
	wantMemory = pattern(` MinMemory(Node|CPU)=(\S+)`)
)

// parseAllocation reads the record of scontrol show job.
//
// The record has its user's own text in many fields, which may look like any
// line of it. That can add a block, but can neither remove the real one nor touch
// it. So a block is trusted only if it is the only one. Otherwise the amounts
// are the queue's, and the indexes are not known.
func parseAllocation(out string, job Job, node string) (a Allocation, _ error) {
	if !strings.HasPrefix(out, fmt.Sprintf("JobId=%d ", job.ID)) {
		return a, unreadable("scontrol show job", out, fmt.Errorf("it is not the record of job %d", job.ID))
	}
	ending := job.State == Completing || strings.Contains(out, " JobState="+string(Completing))
	var trusted string
	if blocks := block().FindAllString(out, 2); len(blocks) == 1 {
		trusted = blocks[0]
	}
	var found bool
	for _, parts := range nodeLine().FindAllStringSubmatch(trusted, -1) {
		cpus, badCPUs := parseIndexes(parts[2])
		gres, badGRES := parseGRES(parts[4])
		if badCPUs == nil && badGRES == nil && slices.Contains(Hostnames(parts[1]), node) {
			a.Mem, _ = parseSize(parts[3], size.MiB)
			a.CPUs = int64(len(cpus))
			a.GRES = slices.DeleteFunc(gres, func(g GRES) bool { return g.Count == 0 })
			found = true
		}
	}
	if !found {
		a.CPUs, a.Mem = job.CPUs/max(job.Nodes, 1), job.Mem/max(job.Nodes, 1)
	}
	if parts := wantMemory().FindStringSubmatch(trusted); a.Mem == 0 && parts != nil {
		a.Mem, _ = parseSize(parts[2], size.MiB)
		if parts[1] == "CPU" {
			a.Mem *= a.CPUs
		}
	}
	if ending {
		for i := range a.GRES {
			a.GRES[i].Indexes = nil
		}
	}
	a.addUnindexed(job.NodeGRES)
	if job.Nodes <= 1 || job.State != Running || ending || !found {
		a.addUnindexed(job.OtherGRES)
		for _, parts := range totalGRES().FindAllStringSubmatch(cmp.Or(trusted, out), -1) {
			total, _ := parseGRES(parts[1])
			a.addUnindexed(total)
		}
	}
	return a, nil
}

// addUnindexed adds, with no indexes, the names that are not there yet.
func (a *Allocation) addUnindexed(list []GRES) {
	for _, g := range list {
		if g.Count > 0 && !slices.ContainsFunc(a.GRES, func(known GRES) bool { return known.Name == g.Name }) {
			a.GRES = append(a.GRES, GRES{Name: g.Name, Count: g.Count})
		}
	}
}
