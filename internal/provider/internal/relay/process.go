// Package relay is the process that holds a provider's stream to the agent.
//
// If that stream just ends, the agent destroys each executor whose launch was
// waiting for the provider. The relay outlives a provider that has crashed or was
// killed, for long enough to withdraw the resources and see those launches
// through. It also answers for a provider that is slow. It runs no plug-in and
// decides nothing, so that little can go wrong in it.
//
// The provider writes a [Config] and then calls to the relay's standard input,
// and reads events from its standard output, all in JSON.
package relay

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/hotbay/hotbay/internal/tlsfiles"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/provider"
)

// ErrUnknownID means that the agent has not taken the provider back under its ID.
var ErrUnknownID = errors.New("the agent does not know the provider's id")

// Config is what a relay is to do.
type Config struct {
	Agent wire.Options
	// TLS stands in for Agent.TLS, which cannot be written down. It is nil if that is.
	TLS *tlsfiles.Files
	// ID is zero for a provider that has none yet.
	ID mesos.ID
	// Lock is a file, which keeps it from subscribing until the last relay is gone.
	Lock string
}

// output is an event or, as the last, why there are no more.
type output struct {
	Event     *wire.Event `json:",omitzero"`
	End       string      `json:",omitzero"`
	UnknownID bool        `json:",omitzero"`
}

// Process is a relay, as its provider sees it.
type Process struct {
	cmd    *exec.Cmd
	calls  *json.Encoder
	events chan wire.Event
	last   output
}

// Start runs this program with args, which must lead to [Main].
func Start(args []string, config Config) (*Process, error) {
	// The file may have been replaced by a later release.
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Args[0], cmd.Stderr = os.Args[0], os.Stderr
	// A signal to the provider's group spares it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, fmt.Errorf("start the relay: %w", err)
	}
	p := &Process{cmd: cmd, calls: json.NewEncoder(in), events: make(chan wire.Event)}
	_ = p.calls.Encode(config) // Wait tells why it has gone
	go func() {
		defer close(p.events)
		for decoder := json.NewDecoder(out); decoder.Decode(&p.last) == nil && p.last.Event != nil; p.last = (output{}) {
			p.events <- *p.last.Event
		}
	}()
	return p, nil
}

// Events must be read until it is closed.
func (p *Process) Events() <-chan wire.Event { return p.events }

// Send has a call made, in order, for as long as the stream lasts. The relay adds
// the provider's ID, and publishes every resource.
func (p *Process) Send(call wire.Call) { _ = p.calls.Encode(call) } // Wait tells why it has gone

// Leave has the relay withdraw the resources and exit. It may be called at any time.
func (p *Process) Leave() { _ = p.cmd.Process.Signal(syscall.SIGTERM) } // it may have exited

// Wait says why there are no more events.
func (p *Process) Wait() error {
	switch err := p.cmd.Wait(); {
	case p.last.UnknownID:
		return ErrUnknownID
	case p.last.End != "" || err == nil:
		return errors.New(p.last.End)
	default:
		return fmt.Errorf("the relay has died: %w", err)
	}
}
