package web

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
)

type jobView struct {
	jobRow
	// Own is true for the job's user, who alone may see its output and files.
	Own, MayKill bool
	AttemptRows  []attemptRow
	// Shown is the attempt whose output and files are on the page.
	Shown    int
	Streams  []choice
	Download string
	// Points are those of an array that have started.
	Points jobTable
}

type attemptRow struct {
	jobs.Attempt
	Number  int
	Link    string
	Took    string
	Devices []choice
}

func (v visit) jobID() (jobs.ID, error) {
	id, err := jobs.ParseID(v.PathValue("id"))
	if err != nil {
		return 0, refuse(http.StatusNotFound, "%v", err)
	}
	return id, nil
}

func (v visit) job() (jobs.Job, error) {
	id, err := v.jobID()
	if err != nil {
		return jobs.Job{}, err
	}
	return v.api.Job(v.Context(), id)
}

// hasFolder reports whether the viewer can have output and files of the job. The API decides that in the end.
func (v visit) hasFolder(job jobs.Job) bool { return job.User == v.User && job.Array == nil }

func loadJob(v visit) (view, error) {
	job, err := v.job()
	if err != nil {
		return view{}, err
	}
	chosen, err := chooseOutput(v, job)
	if err != nil {
		return view{}, err
	}
	page := jobView{jobRow: newJobRow(job), Own: job.User == v.User, Shown: chosen.attempt}
	page.MayKill = (page.Own || v.Admin) && !job.State.Ended()
	for i, attempt := range job.Attempts {
		page.AttemptRows = append(page.AttemptRows, newAttemptRow(v, job.EarlierAttempts+i+1, attempt))
	}
	for _, stream := range []jobs.Stream{jobs.Stdout, jobs.Stderr} {
		page.Streams = append(page.Streams, choice{Label: string(stream), Link: v.linkWith("stream", string(stream)), Current: stream == chosen.stream})
	}
	page.Download = fmt.Sprintf("/jobs/%d/output?stream=%s&attempt=%d", job.ID, chosen.stream, chosen.attempt)
	if job.Array != nil {
		page.Points, err = pointsOf(v, job.ID)
	}
	return view{template: "job", title: fmt.Sprint("Job ", job.ID), data: page}, err
}

func pointsOf(v visit, array jobs.ID) (jobTable, error) {
	found, err := v.api.Page(v.Context(), jobs.Query{Filter: jobs.Filter{Array: array}, Ended: jobs.AllEnded, Limit: jobsPerGlance, Newest: true})
	table := jobTable{Title: "Latest points"}
	for _, job := range found.Jobs {
		table.Rows = append(table.Rows, newJobRow(job))
	}
	if found.Next != 0 {
		table.More = fmt.Sprint("/jobs?array=", array)
	}
	return table, err
}

func newAttemptRow(v visit, number int, a jobs.Attempt) attemptRow {
	row := attemptRow{Attempt: a, Number: number, Link: v.linkWith("attempt", strconv.Itoa(number), "dir", "")}
	if !a.Started.IsZero() && !a.Ended.IsZero() {
		row.Took = span(a.Ended.Sub(a.Started))
	}
	for i, id := range a.Devices {
		device := choice{Label: id, Link: deviceLink(a.Hostname, id)}
		if i < len(a.DeviceNames) {
			device.Label = a.DeviceNames[i]
		}
		row.Devices = append(row.Devices, device)
	}
	return row
}

func kill(v visit) (outcome, error) {
	id, err := v.jobID()
	if err == nil {
		_, err = v.api.Kill(v.Context(), id, jobs.KillRequest{})
	}
	return outcome{Message: fmt.Sprintf("Job %d is being killed.", id)}, err
}

func extend(v visit) (outcome, error) {
	id, badID := v.jobID()
	by, err := v.duration("by")
	if err := cmp.Or(badID, err); err != nil {
		return outcome{}, err
	}
	job, err := v.api.Extend(v.Context(), id, by)
	return outcome{Message: fmt.Sprintf("The lease now lasts %s in all.", span(time.Duration(job.Lease)))}, err
}
