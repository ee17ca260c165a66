// Package jobcmd has the verbs with which users run jobs: the scheduler's clients.
package jobcmd

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
)

// The exit statuses that are not a job's own, as in env and docker.
const (
	statusOwnFailure = 125
	statusNoCommand  = 127
	statusSignalled  = 128
)

func ownFailure(err error) cmdutil.ExitStatus {
	return cmdutil.ExitStatus{Code: statusOwnFailure, Err: err}
}

// Run is "hotbay run".
func Run() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command on the cluster, with devices of its own",
		Long: `Run queues a job, says why it waits, prints its output, and exits with its exit
status. Ctrl-C interrupts the job, and a second one stops waiting for it.

The job runs as you, in a new folder on the agent. A command that starts with ./ is
sent there, and so is what --put or --here names. The job has no input without -i.
With -it, ~. at the start of a line detaches, and hotbay attach comes back.

The status is 125 if Hotbay could not run it to its end, and 127 if the agent
has no such command.`,
		Example: `  hotbay run --device card -- sh -c 'stty -F $HOTBAY_DEVICE_NODES'
  hotbay run --device board --put fw.bin --get 'logs/*' -- ./flash-and-test.sh
  hotbay run --each --device board --wait-timeout 10m -- ./test.sh
  hotbay run -d --array 1-200%10 --device gpu --time 1h --grace 2m -- ./train.sh
  hotbay run -d --after 12 -- ./report.sh
  hotbay run -d --service --device board -- ./logger.sh
  hotbay run -it --device board -- sh -c 'picocom -b 115200 $HOTBAY_DEVICE_NODES'
  hotbay run --device 'gpu:2,memory>=40GiB' --cpus 8 --mem 64GiB --where rack=r1 -- /opt/lab/train
  hotbay run --device gpu --image lab/train:v3 -- python3 /app/train.py
  hotbay run --partition main --gres gpu:2 --time 90m -- /opt/lab/train`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return ownFailure(errors.New("give a command, as in: hotbay run --device card -- env"))
			}
			return nil
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if strings.HasPrefix(err.Error(), "unknown flag: --gpu") { // Docker and Slurm have --gpus
			err = fmt.Errorf("%w; ask for GPUs as in --device gpu:2", err)
		}
		return ownFailure(err)
	})
	var r runFlags
	r.add(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return asExit(r.run(cmd, args)) }
	return cmd
}

// asExit makes any error of Hotbay's own one that cannot be taken for the job's.
func asExit(err error) error {
	switch _, chosen := errors.AsType[cmdutil.ExitStatus](err); {
	case chosen, err == nil, errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, syscall.EPIPE):
		return cmdutil.ExitStatus{Code: statusSignalled + int(syscall.SIGPIPE)}
	default:
		return ownFailure(err)
	}
}

// defaultClientTimeout outlasts a change of network, or a laptop's short sleep.
const defaultClientTimeout = 5 * time.Minute

type runFlags struct {
	connect        cmdutil.Connector
	buildRequest   func(command []string) (jobs.Request, error)
	console        consoleFlags
	files          fileFlags
	plan           planFlags
	forwards       *[]string
	clientTimeout  time.Duration
	detach, asJSON bool
	each           bool
}

func (r *runFlags) add(cmd *cobra.Command) {
	r.connect = cmdutil.ClientFlag(cmd)
	r.buildRequest = requestFlags(cmd, r.connect)
	r.console.add(cmd)
	r.files.add(cmd)
	r.plan.add(cmd)
	r.forwards = forwardFlag(cmd)
	cmdutil.DurationFlag(cmd, &r.clientTimeout, "client-timeout", "end the job when it has had no client for this `duration`, or with 0 never (default 5m with -i or -t, unless detached)")
	cmd.Flags().BoolVarP(&r.detach, "detach", "d", false, "print the job's id, and do not wait")
	cmd.Flags().BoolVar(&r.each, "each", false, "run it once on every device that fits the first --device, and sum up; files come back into a folder for each")
	cmd.Flags().BoolVar(&r.asJSON, "json", false, "print the job as JSON: at once with --detach, else at its end in place of its output")
}

// request has all but the job's files.
func (r *runFlags) request(cmd *cobra.Command, command []string) (jobs.Request, error) {
	request, err := r.buildRequest(command)
	if err == nil {
		err = r.plan.apply(cmd, &request)
	}
	given := func(flags ...string) bool { return slices.ContainsFunc(flags, cmd.Flags().Changed) }
	switch {
	case err != nil:
		return request, err
	case request.Slurm != nil && (r.console.stdin || r.console.terminal || r.files.given() || given("forward")):
		return request, errors.New("a job in Slurm's queue runs on a node that has no executor, so it takes no -i, -t, --put, --get, --here or --forward: " +
			"use a shared disk, with --chdir and --export-env")
	case request.Dir != "" && r.files.given():
		return request, errors.New("--chdir is for a shared disk, and --put, --get and --here are for the job's own folder: give one or the other")
	case r.each && (len(request.Devices) == 0 || request.Devices[0].Size() != 1):
		return request, errors.New("--each needs a --device with no count, as in: hotbay run --each --device board -- ./test.sh")
	case r.each && (r.console.stdin || r.console.terminal || given("forward")):
		return request, errors.New("--each runs several jobs, so it takes no -i, -t or --forward")
	case request.Array != nil && (r.each || r.console.stdin || r.console.terminal || given("forward")):
		return request, errors.New("--array runs several jobs, so it takes no --each, -i, -t or --forward")
	case r.detach && given("get", "forward"):
		return request, errors.New("--get and --forward need a client that stays: after --detach, use hotbay cp or hotbay attach --forward")
	case r.files.given():
		request.Dir = "." // also in an image, which has a folder of its own to start in
	}
	request.Stdin = r.console.stdin
	if r.console.terminal {
		request.Terminal = new(windowSize())
		request.Env["TERM"] = cmp.Or(request.Env["TERM"], terminalType())
	}
	request.ClientTimeout = api.Duration(r.clientTimeout)
	if (r.console.stdin || r.console.terminal) && !r.detach && !given("client-timeout") {
		request.ClientTimeout = api.Duration(defaultClientTimeout)
	}
	return request, request.Check()
}

func (r *runFlags) run(cmd *cobra.Command, command []string) error {
	request, err := r.request(cmd, command)
	if err != nil {
		return err
	}
	files, err := r.files.gather(request)
	if err != nil {
		return err
	}
	ports, err := listenForForwards(cmd, *r.forwards)
	if err != nil {
		return err
	}
	defer ports.close()
	client, err := r.connect()
	if err != nil {
		return err
	}
	r.console.warnOfUnreadInput(cmd, r.detach)

	ctx := context.WithoutCancel(cmd.Context()) // a signal stops the job, and not the requests
	stop := watchSignalsWith(time.Duration(request.Grace))
	if r.each {
		return (&each{cmd: cmd, client: client, files: files, stop: stop, asJSON: r.asJSON}).run(ctx, request, r.detach)
	}
	job, err := runUntilAborted(stop, "the job may or may not be queued", func() (jobs.Job, error) { return submitWithFiles(ctx, cmd, client, request, files) })
	switch {
	case err != nil:
		return err
	case !r.detach && job.Array != nil:
		return (&sweep{labelled: labelled{cmd: cmd, client: client, files: files, quiet: r.asJSON}, stop: stop}).attend(ctx, job)
	case !r.detach:
		return attend(ctx, &attachment{link: link{cmd, client, job.ID}, job: job, quiet: r.asJSON, ports: ports}, files, stop)
	case job.Unmet:
		cmdutil.Remark(cmd, waitingNote(job))
	}
	if r.asJSON {
		return cmdutil.PrintJSON(cmd, job)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), job.ID)
	return err
}

// submitWithFiles sends the files again if the scheduler has needed their room for another upload.
func submitWithFiles(ctx context.Context, cmd *cobra.Command, client *jobs.Client, request jobs.Request, files *jobFiles) (job jobs.Job, err error) {
	for tries := 0; tries == 0 || tries < 3 && jobs.StatusOf(err) == http.StatusConflict; tries++ {
		if request.Files, err = files.upload(cmd, client, request); err == nil {
			job, err = submit(ctx, cmd, client, request)
		}
	}
	return job, err
}

// submit asks again if the scheduler may have taken the job and then died. The
// key keeps that from making a second one.
func submit(ctx context.Context, cmd *cobra.Command, client *jobs.Client, request jobs.Request) (jobs.Job, error) {
	const timeout = 30 * time.Second
	request.Key = rand.Text()
	job, err := client.Submit(ctx, request)
	if errors.Is(err, jobs.ErrNoScheduler) {
		return job, err
	} else if err != nil && !isRefusal(err) {
		cmdutil.Remark(cmd, err.Error()+"; asking again")
	}
	deadline := time.Now().Add(timeout)
	for err != nil && !isRefusal(err) {
		if time.Now().After(deadline) {
			return job, fmt.Errorf("the job may or may not be queued, so see hotbay jobs: %s", err.Error())
		}
		time.Sleep(cmdutil.PollInterval)
		job, err = client.Submit(ctx, request)
	}
	return job, err
}

func isRefusal(err error) bool { return jobs.StatusOf(err) != 0 }

// attend stays with the job, brings its files back, and exits with its status.
func attend(ctx context.Context, a *attachment, files *jobFiles, stop *signals) error {
	job, err := a.stayOrKill(ctx, stop)
	if errors.Is(err, errDetached) && files.bringsBack() {
		cmdutil.Remark(a.cmd, "no files are brought back after detaching: get them with hotbay cp")
	}
	if err != nil {
		return a.leave(err)
	} else if hint := files.explainFailure(job); hint != "" {
		cmdutil.Remark(a.cmd, hint)
	}
	getting, cancel := stop.untilNext(ctx)
	defer cancel()
	missing := files.bringBack(getting, a.link, job)
	if a.quiet {
		if err := cmdutil.PrintJSON(a.cmd, job); err != nil {
			return err
		}
	}
	exit := statusOf(job, stop.signal())
	if missing != nil && exit.Code == 0 {
		return missing
	} else if missing != nil {
		cmdutil.Remark(a.cmd, missing.Error())
	}
	return exit
}

// stayOrKill kills the job at a signal, or if its output or input fails here. But a session
// outlives its terminal, so that a user whose login has dropped can come back to it.
func (a *attachment) stayOrKill(ctx context.Context, stop *signals) (jobs.Job, error) {
	kill := sync.OnceFunc(func() { a.kill(ctx, stop.signal() == syscall.SIGINT) })
	session := a.job.Stdin && a.job.Terminal != nil && isTerminal(os.Stdin)
	staying, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	go func() {
		<-stop.asked
		if session && stop.signal() == syscall.SIGHUP {
			leave(errHungUp)
		} else {
			kill()
		}
	}()
	console := openConsole(a.cmd)
	defer console.restore()
	job, err := runUntilAborted(stop, fmt.Sprintf("job %d may still be running", a.id), func() (jobs.Job, error) { return a.stay(staying, console) })
	if session && errors.Is(err, syscall.EIO) {
		return job, errHungUp
	} else if errors.As(err, new(writeError)) || errors.As(err, new(readError)) {
		kill()
	}
	return job, err
}

// statusOf never gives 0 for a job that has failed, even if its command did.
func statusOf(job jobs.Job, stoppedBy syscall.Signal) cmdutil.ExitStatus {
	exit := ownFailure(errors.New(endNote(job)))
	switch {
	case job.Array != nil && job.State == jobs.Finished:
		return cmdutil.ExitStatus{}
	case job.Array != nil && job.ExitCode != nil && *job.ExitCode != 0:
		exit.Code = *job.ExitCode
	case job.Array == nil && job.ExitCode != nil && (job.Cause == api.CauseExited || job.Cause == api.CauseOutOfMemory || job.State == jobs.Killed && (stoppedBy != 0 || *job.ExitCode != 0)):
		exit.Code = *job.ExitCode
	case stoppedBy != 0:
		exit.Code = statusSignalled + int(stoppedBy)
	case job.Cause == api.CauseInvalidCommand:
		exit.Code = statusNoCommand
	}
	if job.Cause == api.CauseExited && exit.Code <= statusSignalled || stoppedBy != 0 && job.Cause == api.CauseKilled {
		exit.Err = nil // the user knows
	}
	return exit
}
