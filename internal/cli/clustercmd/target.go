package clustercmd

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/hostapi"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

// Local is how a verb reaches the host that it runs on. It is nil on a system that is only a client.
type Local interface {
	// Do calls act with this host. configPath is the value of --config.
	Do(cmd *cobra.Command, configPath string, act func(hostapi.Host) error) error
	// HasConfig reports whether this machine has a host's config.
	HasConfig() bool
	// IsBare reports whether it has no class, device or reservation.
	IsBare(context.Context) bool
	// IsInsideJob reports whether the verb is one of this host's tasks.
	IsInsideJob() bool
}

// ErrInsideJob is the error of a [Local] that cannot see enough of the host. The verb then asks the scheduler.
var ErrInsideJob = errors.New("inside a job, the host's other tasks are hidden")

// Target is the host that a verb acts on: this one, or one of a scheduler's agents.
type Target struct {
	cmd     *cobra.Command
	local   Local
	connect cmdutil.Connector
	config  *string
	agent   *string
}

// NewTarget adds --socket and --agent, and --config unless local is nil.
func NewTarget(cmd *cobra.Command, local Local) *Target {
	t := &Target{cmd: cmd, local: local, connect: cmdutil.ClientFlag(cmd), config: new(string)}
	t.agent = cmd.Flags().String("agent", "", "ask the scheduler, about the agent with this `hostname` or id")
	if local != nil {
		t.config = cmdutil.ConfigFlag(cmd)
		cmd.MarkFlagsMutuallyExclusive("config", "socket")
		cmd.MarkFlagsMutuallyExclusive("config", "agent")
	}
	return t
}

// ConfigPath is the value of --config.
func (t *Target) ConfigPath() string { return *t.config }

// Connect makes the scheduler's client.
func (t *Target) Connect() (*jobs.Client, error) { return t.connect() }

// IsRemote reports whether the flags or the environment name a scheduler. --cluster decides, if the verb has it.
func (t *Target) IsRemote() bool {
	if t.local != nil && t.cmd.Flags().Changed("cluster") {
		cluster, _ := t.cmd.Flags().GetBool("cluster") // it is a switch
		return cluster
	}
	// Only the host itself can print the agent's flags, which --principal is for.
	namesThisHost := *t.config != "" || t.cmd.Flags().Changed("principal")
	return t.insistsOnRemote() || !namesThisHost && (os.Getenv(cmdutil.SocketVariable) != "" || cmdutil.IsLoggedIn())
}

func (t *Target) insistsOnRemote() bool {
	return t.local == nil || t.cmd.Flags().Changed("socket") || t.cmd.Flags().Changed("cluster") || t.cmd.Flags().Changed("agent")
}

// subject is what a command line names, by which its agent is found.
type subject struct {
	// what is "" if it names nothing. has may still tell which agents come into question.
	what string
	has  func(jobs.Agent) bool
	// fitsAnyHost is true if a host need not have anything for it, as with --node or --force.
	fitsAnyHost bool
}

func (s subject) forced(force bool) subject {
	s.fitsAnyHost = s.fitsAnyHost || force
	return s
}

func deviceSubject(device string) subject {
	return subject{what: "a device " + device, has: func(a jobs.Agent) bool {
		_, has := api.Report{Devices: a.Devices, Missing: a.Missing}.Find(device)
		return has
	}}
}

func reservationSubject(id string) subject {
	return subject{what: "a reservation " + id, has: func(a jobs.Agent) bool {
		return slices.ContainsFunc(a.Reservations, func(r api.Reservation) bool { return r.ID == id })
	}}
}

// place is a host, and its hostname unless it is this one.
type place struct {
	hostapi.Host
	hostname string
}

// on is to follow the name of something that is there.
func (p place) on() string {
	if p.hostname == "" {
		return ""
	}
	return " on " + show.Text(p.hostname)
}

// do calls act with the one host that the command line means.
func (t *Target) do(about subject, act func(place) error) error {
	local := func(h hostapi.Host) error { return act(place{Host: h}) }
	return t.either(local, func(client *jobs.Client, agents []jobs.Agent) error {
		agent, err := choose(agents, about)
		if (err != nil || !isThisHost(agent)) && t.staysHere(about) {
			return noWayError{errors.New("it takes --agent or --socket to act on another host")}
		} else if err != nil {
			return err
		}
		err = act(place{client.Host(agent.ID), agent.Hostname})
		if isThisHost(agent) && slices.Contains(nothingDone, jobs.StatusOf(err)) {
			return noWayError{err}
		}
		return err
	})
}

// staysHere reports whether the command is for this host, whichever agents the scheduler has. Ids
// repeat from host to host, and a variable or a login may be that of another cluster.
func (t *Target) staysHere(about subject) bool {
	if t.insistsOnRemote() || !t.local.HasConfig() || t.local.IsInsideJob() {
		return false
	}
	return about.fitsAnyHost || !t.local.IsBare(t.cmd.Context())
}

// nothingDone are the refusals after which the host itself may still serve its user: the login is
// not an owner's, the scheduler or the executor is too old or too busy, or the two are not connected.
var nothingDone = []int{http.StatusForbidden, http.StatusNotFound, http.StatusTooManyRequests, http.StatusNotImplemented, http.StatusServiceUnavailable}

// noWayError means that a request did not get through the scheduler, and that it may be meant for this host.
type noWayError struct{ error }

// either goes the way that the flags and the environment say. Where no flag insists, a
// host goes on without its scheduler, and a job asks the scheduler for what it cannot see.
func (t *Target) either(local func(hostapi.Host) error, remote func(*jobs.Client, []jobs.Agent) error) error {
	if !t.IsRemote() {
		err := t.local.Do(t.cmd, *t.config, local)
		if !errors.Is(err, ErrInsideJob) {
			return err
		} else if *t.config != "" {
			return fmt.Errorf("%w: run this outside the job, or through the scheduler with --socket", err)
		}
		err = t.askScheduler(remote)
		if errors.As(err, new(noWayError)) {
			return fmt.Errorf("%w, and %w: run this outside the job", ErrInsideJob, err)
		}
		return err
	}
	err := t.askScheduler(remote)
	if errors.As(err, new(noWayError)) && !t.insistsOnRemote() && t.local.HasConfig() {
		cmdutil.Remark(t.cmd, err.Error()+"; going on with this host alone")
		return t.local.Do(t.cmd, "", local)
	}
	return err
}

// askScheduler passes on the agents that --agent allows. Its errors are safe to print.
func (t *Target) askScheduler(remote func(*jobs.Client, []jobs.Agent) error) error {
	client, err := t.connect()
	if err != nil {
		return noWayError{err}
	}
	defer client.Close()
	cluster, err := client.Cluster(t.cmd.Context())
	if interrupted := t.cmd.Context().Err(); interrupted != nil {
		return interrupted
	} else if err != nil {
		return noWayError{printable(err)}
	}
	agents := cluster.Agents
	if name := *t.agent; t.cmd.Flags().Changed("agent") {
		agents = those(agents, func(a jobs.Agent) bool { return a.Hostname == name || a.ID == name })
		if len(agents) == 0 {
			return fmt.Errorf("there is no agent %.80q: see hotbay nodes", name)
		}
	}
	err = remote(client, agents)
	if errors.As(err, new(noWayError)) {
		return noWayError{printable(err)}
	}
	return printable(err)
}

// choose takes the agent that has the subject. Of several it takes this host, since ids repeat from host to host.
func choose(agents []jobs.Agent, about subject) (jobs.Agent, error) {
	here := those(agents, isThisHost)
	having := those(agents, about.has)
	switch {
	case len(agents) == 0:
		return jobs.Agent{}, noWayError{errors.New("the scheduler has no agent yet")}
	case len(agents) == 1:
		return agents[0], nil
	case len(here) == 1 && (about.what == "" || len(having) == 0 || about.has(here[0])):
		return here[0], nil
	case len(having) == 1:
		return having[0], nil
	case about.what == "":
		return jobs.Agent{}, errors.New("choose a node with --agent: see hotbay nodes")
	case len(having) == 0:
		return jobs.Agent{}, fmt.Errorf("no agent has %s: see hotbay devices, or choose one with --agent", about.what)
	}
	var hostnames []string
	for _, a := range having {
		hostnames = append(hostnames, a.Hostname)
	}
	return jobs.Agent{}, fmt.Errorf("there is %s on each of %.200s: choose with --agent", about.what, strings.Join(hostnames, ", "))
}

func those(agents []jobs.Agent, match func(jobs.Agent) bool) (found []jobs.Agent) {
	for _, a := range agents {
		if match(a) {
			found = append(found, a)
		}
	}
	return found
}

// isThisHost allows for the domain that Mesos adds.
func isThisHost(a jobs.Agent) bool {
	own, err := os.Hostname()
	return err == nil && (a.Hostname == own || strings.HasPrefix(a.Hostname, own+"."))
}

// printable keeps a host's words from acting on the terminal.
func printable(err error) error {
	if err == nil || show.Text(err.Error()) == err.Error() {
		return err
	}
	return errors.New(show.Text(err.Error()))
}

// say prints one line, whatever its parts have.
func say(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.OutOrStdout(), show.Text(fmt.Sprintf(format, args...)))
}

// oneName takes the name of a node, a device or a reservation, which becomes a part of a URL's path.
func oneName(cmd *cobra.Command, args []string) error {
	if len(args) == 1 && slices.Contains([]string{"", ".", ".."}, args[0]) {
		return fmt.Errorf("%q is not a name or an id", args[0])
	}
	return cobra.ExactArgs(1)(cmd, args)
}
