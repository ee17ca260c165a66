package node

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/nvidia"
)

// gpuRole is a program's part in sharing what nvidia-smi answers.
type gpuRole int

const (
	// reader is a command. It publishes nothing, since it may be inside a job that sees only some GPUs.
	reader gpuRole = iota
	// hurried is a reader that does without the GPUs rather than wait for a slow nvidia-smi.
	hurried
	// publisher is an executor or a service.
	publisher
)

func (role gpuRole) applyTo(steps []devicemgr.Step, runDir string) []devicemgr.Step {
	steps = slices.Clone(steps)
	for i, step := range steps {
		p, isNVIDIA := step.Plugin.(*nvidia.Plugin)
		if !isNVIDIA {
			continue
		}
		shared := filepath.Join(runDir, "gpus", step.Name+".json")
		switch role {
		case reader:
			steps[i].Plugin = p.Sharing(shared, false)
		case hurried:
			steps[i].Plugin = hurriedPlugin{p.Sharing(shared, false)}
		case publisher:
			steps[i].Plugin = p.Sharing(shared, true)
		}
	}
	return steps
}

type hurriedPlugin struct{ *nvidia.Plugin }

func (p hurriedPlugin) Discover(ctx context.Context, inv api.Inventory) (api.Inventory, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 3*time.Second, errors.New("it is slow, so its GPUs will follow later"))
	defer cancel()
	return p.Plugin.Discover(ctx, inv)
}
