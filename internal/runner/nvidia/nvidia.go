// Package nvidia has what running a task needs to know of NVIDIA's GPUs.
package nvidia

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/runner"
)

// IsGPU also knows a GPU that a class or a CDI spec has found.
func IsGPU(d api.Device) bool {
	return d.Attributes["vendor"] == "nvidia" || slices.ContainsFunc(d.Nodes, isNode)
}

func isNode(path string) bool { return strings.HasPrefix(filepath.Base(path), "nvidia") }

// Hook lets CUDA see a GPU that a class or a CDI spec has found. Such a GPU comes with
// no UUID, and an empty list of those would hide it. With no list, the device rules decide.
type Hook struct{ runner.NopHook }

// Variables implements [runner.Hook].
func (Hook) Variables(e *runner.Execution) {
	const visible = "CUDA_VISIBLE_DEVICES"
	if e.Env[visible] == "" && slices.ContainsFunc(strings.Split(e.Env[api.EnvDeviceNodes], ","), isNode) {
		delete(e.Env, visible)
	}
}
