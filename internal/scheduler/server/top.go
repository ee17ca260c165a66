package server

import (
	"cmp"
	"net/http"
	"slices"
	"sync"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/nodes"
)

// measuredAtOnce is how many agents one request asks at a time.
const measuredAtOnce = 512

// topRoutes ask the executors what their tasks and devices use now.
type topRoutes struct {
	hosts hosts
}

func (r topRoutes) routes() routes {
	return routes{
		"GET /v1/top":                    r.getTop,
		"GET /v1/agents/{agent}/figures": r.getFigures,
	}
}

func (r topRoutes) getTop(c call) error {
	id, err := c.number("job", 0)
	if err != nil {
		return err
	}
	filter := jobs.TopFilter{Job: jobs.ID(id), User: c.URL.Query().Get("user"), Agent: c.URL.Query().Get("agent")}
	agents, err := r.agentsFor(c, filter)
	if err != nil {
		return err
	}
	release, err := r.hosts.streams.take(c.caller.Name)
	if err != nil {
		return err
	}
	defer release()

	usage, failures := make([]api.HostUsage, len(agents)), make([]error, len(agents))
	var asking sync.WaitGroup
	turns := make(chan struct{}, measuredAtOnce)
	for i, agent := range agents {
		turns <- struct{}{}
		asking.Go(func() {
			usage[i], failures[i] = r.measure(c, agent)
			<-turns
		})
	}
	asking.Wait()

	top := jobs.Top{Jobs: []jobs.RunningJob{}}
	for i, agent := range agents {
		if failures[i] != nil {
			top.Unmeasured = append(top.Unmeasured, jobs.Unmeasured{AgentID: agent.ID.Value, Hostname: agent.Hostname, Reason: failures[i].Error()})
		}
		top.Jobs = append(top.Jobs, r.runningJobs(c, agent, usage[i].Tasks, filter)...)
	}
	slices.SortFunc(top.Jobs, func(a, b jobs.RunningJob) int { return cmp.Compare(a.ID, b.ID) })
	return reply(c, http.StatusOK, top)
}

// agentsFor returns those that may run a job which the filter lets through.
func (r topRoutes) agentsFor(c call, filter jobs.TopFilter) (agents []framework.Agent, err error) {
	var only framework.Agent
	var job jobs.Job
	if filter.Agent != "" {
		only, err = r.hosts.find(filter.Agent)
	}
	if filter.Job != 0 && err == nil {
		job, err = r.jobNow(c, filter.Job)
	}
	known := map[string]framework.Agent{}
	for _, a := range r.hosts.queue.Agents() {
		known[a.ID.Value] = a
	}
	for host := range r.hosts.queue.JobsByHost() {
		a, isKnown := known[host.AgentID]
		if !isKnown {
			a = nodes.Absent(host)
		}
		if (filter.Agent == "" || a.ID == only.ID) && (filter.Job == 0 || host.AgentID == job.Last().AgentID) {
			agents = append(agents, a)
		}
	}
	slices.SortFunc(agents, func(a, b framework.Agent) int { return cmp.Compare(a.Hostname, b.Hostname) })
	return agents, err
}

func (r topRoutes) runningJobs(c call, agent framework.Agent, tasks []api.TaskUsage, filter jobs.TopFilter) (list []jobs.RunningJob) {
	for _, task := range tasks {
		id := jobs.OfTask(task.Task)
		if filter.Job != 0 && id != filter.Job || filter.User != "" && task.User != filter.User {
			continue
		}
		// A measurement may be older than the job's end.
		if job, err := r.jobNow(c, id); err == nil && job.Last().Task == task.Task && job.Last().Ended.IsZero() {
			list = append(list, jobs.RunningJob{ID: id, Name: job.Name, AgentID: agent.ID.Value, Hostname: agent.Hostname, TaskUsage: task})
		}
	}
	return list
}

func (r topRoutes) jobNow(c call, id jobs.ID) (jobs.Job, error) {
	return r.hosts.queue.Await(c.Context(), id, c.caller.Name, func(jobs.Job) bool { return true })
}

func (r topRoutes) getFigures(c call) error {
	agent, err := r.hosts.find(c.PathValue("agent"))
	if err != nil {
		return err
	}
	usage, err := r.measure(c, agent)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, jobs.HostFigures{Figures: usage.Figures})
}

func (r topRoutes) measure(c call, agent framework.Agent) (api.HostUsage, error) {
	if err := r.hosts.checkReach(agent, api.FeatureUsage); err != nil {
		return api.HostUsage{}, err
	}
	usage, err := r.hosts.gateway.Usage(c.Context(), agent)
	if err != nil {
		return api.HostUsage{}, hostFailure(agent, err)
	}
	return usage, nil
}
