package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/executor/account"
)

// ErrNotRoot means that a task's user is not the runner's, and the runner is not root.
var ErrNotRoot = errors.New("cannot become user")

// Spec says what a task runs, and with what.
type Spec struct {
	ID, User string
	// Want is what the task claims. The runner fills in the user's name.
	Want devicemgr.Want
	// Wait is how long the task may wait for its devices.
	Wait    time.Duration
	Command Program
	// Chdir, if set, is where the command starts. A relative path is within the task's folder.
	Chdir  string
	Limits cgroup.Limits
	// Grace is the usual time between SIGTERM and SIGKILL.
	Grace time.Duration
	// OwnGrace is true if the task has chosen Grace. It then has that before its time
	// limit too, and no longer when it is preempted.
	OwnGrace bool
	// TimeLimit is nil for none.
	TimeLimit *time.Duration
	// Hooks are called in order. They belong to this one task.
	Hooks []Hook
}

// Update is news of a task that has not ended.
type Update struct {
	State   State
	Message string
	// Healthy is set when a health check has a new result.
	Healthy *bool
}

// Listener is told what becomes of one task.
type Listener interface {
	// Notify must not block. The channel is closed when the update has been received.
	Notify(Update) (acknowledged <-chan struct{})
	// Ended is called once, when the task's processes are gone and its devices are
	// free, or else unhealthy.
	Ended(Result)
}

// Task is one launched task. Stop and Interrupt may be called from any goroutine.
type Task struct {
	Spec
	Listener
	*stopper
	// Peers are all the tasks of its launch, itself included.
	Peers []*Task

	// The rest is written only by the goroutine that runs the task. A [Listener] may
	// read it while it is being called, and after the end.
	Account account.Account
	// Started is true once the command has started.
	Started bool
	// Labels go with every update from now on.
	Labels map[string]string
}

// NewTask returns a task that can be stopped at once, also before it is launched.
func NewTask(spec Spec, listener Listener) *Task {
	return &Task{Spec: spec, Listener: listener, stopper: newStopper(), Labels: map[string]string{}}
}

// LookUpUser sets Account.
func (t *Task) LookUpUser() (err error) {
	t.Account, err = account.Lookup(t.Stopping, t.User)
	if err != nil {
		return cmp.Or(context.Cause(t.Stopping), err)
	}
	t.Want.Holder.User = t.Account.Name
	t.Want.Claimant.User = t.Account.Name
	if uid := os.Geteuid(); uid != 0 && uid != t.Account.UID {
		return fmt.Errorf("the executor runs as uid %d and %w %s", uid, ErrNotRoot, t.Account.Name)
	}
	return nil
}

// AnnounceKill tells the listener that a task which was killed is in its grace period.
func (t *Task) AnnounceKill() {
	if t.Result().State == Killed {
		t.Notify(Update{State: Killing})
	}
}

// Refuse stops all the tasks of a launch, so that they end in the same state.
// culprit is nil if no one task is at fault.
func Refuse(tasks []*Task, culprit *Task, err error) {
	for _, t := range tasks {
		result := ResultOf(err)
		if culprit != nil && culprit != t {
			result.Message = fmt.Sprintf("task %s of its group cannot start: %s", culprit.ID, result.Message)
		}
		t.Stop(result, 0)
	}
}
