package config

import (
	"path/filepath"

	"github.com/hotbay/hotbay/cgroup"
)

func readContainers(section value) (containers *cgroup.Containers, cdiDirs []string) {
	containers = new(cgroup.Containers)
	good := section.fields(map[string]func(value){
		"runtime":  func(v value) { containers.Runtime = v.oneOf("podman", "docker") },
		"command":  func(v value) { containers.Command = runtimeCommand(v) },
		"pull":     func(v value) { containers.Pull = v.boolean() },
		"cdi_dirs": func(v value) { cdiDirs = v.list(value.folder) },
	})
	if good && containers.Runtime == "" {
		section.failf("needs runtime: podman or docker")
	}
	return containers, cdiDirs
}

// runtimeCommand accepts a missing program. The executor reports that, and still runs other tasks.
func runtimeCommand(v value) []string {
	command := v.list(value.text)
	if len(command) == 0 || command[0] == "" {
		return command
	} else if program := command[0]; filepath.IsAbs(program) {
		checkTrusted(v, program)
	} else if filepath.Base(program) != program {
		v.failf("expected a program's name or its absolute path, got %.60q", program)
	}
	return command
}
