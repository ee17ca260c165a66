package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/engine/agent"
	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/internal/show"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
)

// Scenario is the demo's script. It plays the same on a real Mesos.
type Scenario struct {
	// Cluster's executor must have the rack's class, and not be running yet.
	Cluster  testbed.Cluster
	Rack     testbed.Rack
	Isolated bool
	Out      io.Writer
}

// job opens its own card, tries $OTHER if that is set, and holds on.
const job = `
exec 3<"$HOTBAY_DEVICE_NODES" || exit
if [ "$OTHER" ]; then (exec 4<"$OTHER") 2>&1 && echo "opened $OTHER"; fi
echo done
exec sleep 600`

// Play plays the scenario, and returns the first thing that is not as it says.
func (s Scenario) Play(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	p := &play{Scenario: s, ctx: ctx, began: time.Now()}
	p.heard = testbed.Follow(s.Cluster.Events(ctx), func(event agent.Event) { p.note(show.Event(event)) })
	defer func() {
		cancel()
		<-p.heard.Done()
	}()

	p.say("The framework launches the capacity task, so the agent starts the executor.")
	p.launch("capacity", api.Spec{Capacity: true})

	p.say("Two cards are plugged in.")
	first, second := p.plug(1), p.plug(2)

	p.say("A task runs on the first.")
	p.runOn("job-1", first, "")

	p.say("A task runs on the second, and also tries the first one's card.")
	p.checkIntrusion(p.runOn("job-2", second, first.Node))

	p.say("A third card is plugged in.")
	third := p.plug(3)

	p.say("The first card is pulled while its task has it open.")
	p.do(func() error { return s.Rack.Pull(first) })
	p.expectEnd("job-1", mesos.TaskFailed, api.CauseDeviceRemoved)
	p.expectDevice(first, "")

	p.say("The framework runs the job again, on the new card.")
	p.runOn("job-3", third, "")
	p.checkUndisturbed("job-2")

	p.say("The framework kills its tasks, and the executor leaves by itself.")
	p.kill("job-2")
	p.expectDevice(second, api.Free)
	p.kill("job-3")
	p.expectDevice(third, api.Free)
	p.kill("capacity")
	p.expectExit()

	p.say("All as expected: only the pulled card's task failed, and nothing restarted.")
	return p.err
}

// play is one performance. After its first error, every step does nothing.
type play struct {
	Scenario
	ctx   context.Context
	began time.Time
	heard *testbed.Follower
	err   error
	// speaking keeps lines whole.
	speaking sync.Mutex
}

func (p *play) do(step func() error) {
	if p.err == nil {
		p.err = step()
	}
}

func (p *play) print(line string) {
	p.speaking.Lock()
	defer p.speaking.Unlock()
	fmt.Fprintln(p.Out, line)
}

func (p *play) say(heading string) {
	if p.err == nil {
		p.print("\n" + heading)
	}
}

func (p *play) note(line string) {
	p.print(fmt.Sprintf("  %6.3fs  %s", time.Since(p.began).Seconds(), line))
}

func (p *play) plug(bay byte) (card testbed.Card) {
	p.do(func() (err error) {
		card, err = p.Rack.Plug(int(bay), bay)
		return err
	})
	p.expectDevice(card, api.Free)
	return card
}

func (p *play) launch(task string, spec api.Spec) {
	p.do(func() error {
		spec.Version = api.Version
		data, err := json.Marshal(spec)
		if err != nil {
			return err
		}
		resources := []mesos.Resource{mesos.ScalarResource("cpus", 0.25), mesos.ScalarResource("mem", 64)}
		if err := p.Cluster.Launch(mesos.TaskInfo{TaskID: mesos.ID{Value: task}, Data: data, Resources: resources}); err != nil {
			return err
		}
		_, err = p.heard.AwaitTask(p.ctx, task, mesos.TaskRunning)
		return err
	})
}

// runOn starts a job, and returns what it printed about the other node.
func (p *play) runOn(task string, card testbed.Card, other string) (output string) {
	p.launch(task, api.Spec{
		Command: []string{"sh", "-c", job},
		Env:     map[string]string{"OTHER": other, "LC_ALL": "C"},
		Devices: []api.Request{{Class: "card", IDs: []string{card.ID}}},
	})
	p.expectDevice(card, api.Claimed)
	p.do(func() error {
		for {
			text, _ := os.ReadFile(filepath.Join(p.Cluster.Sandbox(), "tasks", task, "stdout"))
			if before, done := strings.CutSuffix(string(text), "done\n"); done {
				output = strings.TrimSpace(before)
				return nil
			}
			if !wake.Sleep(p.ctx, 5*time.Millisecond) {
				return fmt.Errorf("%s did not open its own card: %w", task, context.Cause(p.ctx))
			}
		}
	})
	return output
}

func (p *play) checkIntrusion(output string) {
	p.do(func() error {
		p.note("OUTPUT  job-2     " + show.Text(output))
		switch {
		case p.Isolated && strings.HasSuffix(output, "Operation not permitted"):
			p.note("CHECK   the kernel refused it")
		case !p.Isolated && strings.HasPrefix(output, "opened"):
			p.note("CHECK   nothing stopped it, because isolation is off")
		default:
			return fmt.Errorf("job-2 tried the other card, with the unexpected result %q", output)
		}
		return nil
	})
}

func (p *play) checkUndisturbed(task string) {
	p.do(func() error {
		var undisturbed bool
		err := p.heard.Await(p.ctx, func(h *testbed.Heard) bool {
			undisturbed = len(h.Statuses[task]) == 1 && len(h.Failures) == 0 && h.Capacity.Epoch == h.Reports[0].Epoch
			return true
		})
		if err != nil || !undisturbed {
			return errors.Join(err, fmt.Errorf("%s or the executor was disturbed", task))
		}
		p.note("CHECK   " + task + " has run throughout, under the same executor")
		return nil
	})
}

func (p *play) kill(task string) {
	p.do(func() error { return p.Cluster.Kill(task, nil) })
	p.expectEnd(task, mesos.TaskKilled, api.CauseKilled)
}

func (p *play) expectDevice(card testbed.Card, state api.State) {
	p.do(func() error {
		_, err := p.heard.AwaitDevice(p.ctx, card.ID, state)
		return err
	})
}

func (p *play) expectEnd(task string, state mesos.TaskState, cause api.Cause) {
	p.do(func() error {
		status, err := p.heard.AwaitTask(p.ctx, task, state)
		if got := status.Labels.Get(api.CauseLabel); err == nil && got != string(cause) {
			return fmt.Errorf("%s ended with the cause %q, not %q", task, got, cause)
		}
		return err
	})
}

func (p *play) expectExit() {
	p.do(func() error {
		var exits []agent.Failure
		err := p.heard.Await(p.ctx, func(h *testbed.Heard) bool {
			exits = h.Failures
			return len(exits) > 0
		})
		if err == nil && exits[0].Status != 0 {
			return fmt.Errorf("the executor ended with wait status %d", exits[0].Status)
		}
		return err
	})
}
