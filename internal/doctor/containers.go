package doctor

import (
	"os/exec"

	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/incontainer"
)

// Containers checks the container that the caller is in, if any, and the runtime for tasks' images.
func Containers(c config.Config) (findings []Finding) {
	for _, err := range incontainer.Check(incontainer.Needs{RunDir: c.RunDir, StateDir: c.StateDir, Isolation: c.Isolation}) {
		findings = append(findings, warn(err.Error(), "Start this container again with that flag."))
	}
	if c.Containers == nil {
		return append(findings, skip("the config has no containers section, so tasks cannot have images"))
	}
	program := c.Containers.Runtime
	if len(c.Containers.Command) > 0 {
		program = c.Containers.Command[0]
	}
	path, err := exec.LookPath(program)
	if err != nil {
		return append(findings, fail(err.Error(), "Install "+c.Containers.Runtime+", or give its path in containers.command."))
	}
	return append(findings, ok("%s", path))
}
