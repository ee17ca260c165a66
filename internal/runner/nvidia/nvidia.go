// Package nvidia has what running a task needs to know of NVIDIA's GPUs.
package nvidia

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/nvidia"
	"github.com/hotbay/hotbay/internal/runner"
)

// IsGPU also knows a GPU that a class or a CDI spec has found.
func IsGPU(d api.Device) bool {
	return d.Attributes["vendor"] == "nvidia" || slices.ContainsFunc(d.Nodes, isNode)
}

func isNode(path string) bool { return strings.HasPrefix(filepath.Base(path), "nvidia") }

const visible = "CUDA_VISIBLE_DEVICES"

// Hook puts CUDA_VISIBLE_DEVICES right.
type Hook struct {
	runner.NopHook
	// Confined is true if a task can open no GPU but its own.
	Confined bool
}

// Variables implements [runner.Hook].
func (h Hook) Variables(e *runner.Execution) {
	wantsNumbers := cmp.Or(e.Command.Env[nvidia.EnvVisibleAs], e.Env[nvidia.EnvVisibleAs]) == "numbers"
	switch uuids := e.Env[visible]; {
	case uuids == "" && slices.ContainsFunc(strings.Split(e.Env[api.EnvDeviceNodes], ","), isNode):
		// A GPU from a class or a CDI spec has no UUID, and an empty list would hide
		// it. With no list, the device rules decide.
		delete(e.Env, visible)
	case uuids != "" && wantsNumbers && h.Confined && !strings.Contains(uuids, "MIG-"):
		// CUDA counts only the GPUs that it can open.
		numbers := strings.Split(uuids, ",")
		for i := range numbers {
			numbers[i] = strconv.Itoa(i)
		}
		e.Env[visible] = strings.Join(numbers, ",")
	}
}
