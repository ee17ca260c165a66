// Package plugin has both ends of the exec plug-in protocol. [Exec] runs a
// program as a [devicemgr.Plugin], and [Serve] makes such a program of one.
//
// The program reads an [api.Inventory] on standard input and prints one. With
// the further argument "prepare" or "release", it reads an [api.Use] instead,
// and after "prepare" may print an [api.Preparation].
package plugin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/uevent"
	"github.com/hotbay/hotbay/internal/leaf/pathwatch"
	"github.com/hotbay/hotbay/internal/leaf/subprocess"
)

// versionsVariable lists, comma-separated, the versions that Hotbay speaks. The
// input is in the lowest, and a plug-in may answer in any.
const versionsVariable = "HOTBAY_PLUGIN_VERSIONS"

// Exec is a program that is a plug-in, with all the optional steps.
type Exec struct {
	// Path is absolute. As root, it must pass [Trusted] at each run.
	Path string
	Args []string
	// Uevents are those on which it runs, besides when its file changes. Each has
	// udev patterns for fields, such as SUBSYSTEM and ACTION, that must all match.
	Uevents []map[string]string

	// runners has a [*subprocess.Tool] for each device's steps, and one under "" for
	// discovery, so that a run which is stuck holds up no other.
	runners sync.Map
}

// Discover implements [devicemgr.Plugin].
func (e *Exec) Discover(ctx context.Context, sofar api.Inventory) (result api.Inventory, err error) {
	err = invoke(ctx, e, "", nil, sofar.Clone(), func(output []byte) (err error) {
		result, err = api.ParseInventory(output, sofar)
		return err
	})
	return result, err
}

// Prepare implements [devicemgr.Preparer].
func (e *Exec) Prepare(ctx context.Context, use api.Use) (result api.Preparation, err error) {
	err = invoke(ctx, e, use.Device.ID, []string{"prepare"}, use, func(output []byte) (err error) {
		result, err = api.ParsePreparation(output)
		return err
	})
	return result, err
}

// Release implements [devicemgr.Releaser].
func (e *Exec) Release(ctx context.Context, use api.Use) error {
	return invoke(ctx, e, use.Device.ID, []string{"release"}, use, nil)
}

func invoke[T api.Inventory | api.Use](ctx context.Context, e *Exec, device string, verb []string, input T, read func([]byte) error) error {
	data, err := json.Marshal(input)
	if err = errors.Join(err, Trusted(e.Path)); err != nil {
		return err
	}
	stored, _ := e.runners.LoadOrStore(device, new(subprocess.Tool))
	runner, _ := stored.(*subprocess.Tool)
	_, err = runner.Run(ctx, subprocess.Command{
		Path: e.Path, Args: slices.Concat(e.Args, verb), Env: []string{versionsVariable + "=" + strconv.Itoa(api.Version)},
		Stdin: bytes.NewReader(append(data, '\n')),
	}, read)
	return err
}

// Watch implements [devicemgr.Watcher].
func (e *Exec) Watch(ctx context.Context, hint func()) error {
	watchFile := func(ctx context.Context, hint func()) error {
		return pathwatch.Watch(ctx, []string{pathwatch.Literal(e.Path)}, pathwatch.Content, hint)
	}
	if len(e.Uevents) == 0 {
		return watchFile(ctx, hint)
	}
	// The file's watch gives the first hint, so it starts once the other is on.
	ctx, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	started := false
	stop(uevent.Watch(ctx, e.concerns, func() {
		if started {
			hint()
			return
		}
		started = true
		watching.Go(func() { stop(watchFile(ctx, hint)) })
	}))
	watching.Wait()
	return context.Cause(ctx)
}

func (e *Exec) concerns(event uevent.Event) bool {
	return slices.ContainsFunc(e.Uevents, func(patterns map[string]string) bool {
		for field, pattern := range patterns {
			if ok, _ := uevent.Match(pattern, event.Get(field)); !ok {
				return false
			}
		}
		return true
	})
}
