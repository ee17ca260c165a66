package config

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/amd"
	"github.com/hotbay/hotbay/devicemgr/cdi"
	"github.com/hotbay/hotbay/devicemgr/nvidia"
	"github.com/hotbay/hotbay/devicemgr/plugin"
)

const maxPlugins = 100

// readPlugins puts NVIDIA's first unless the list has it. It does nothing on a
// host without the driver.
func (c *Config) readPlugins(list value) {
	if !list.atMost(maxPlugins) {
		return
	}
	var steps []devicemgr.Step
	names := map[string]bool{}
	list.items(func(entry value) {
		step, enabled := readPlugin(entry)
		if names[step.Name] && step.Name != "" {
			entry.failf("an earlier plug-in is also called %s; give this one a name", step.Name)
		}
		if names[step.Name] = true; enabled {
			steps = append(steps, step)
		}
		if _, isNVIDIA := step.Plugin.(*nvidia.Plugin); isNVIDIA {
			c.Chain.Steps = nil
		}
	})
	if len(c.Chain.Steps) > 0 && names[c.Chain.Steps[0].Name] {
		list.failf("the name nvidia is that of a built-in plug-in")
	}
	c.Chain.Steps = append(c.Chain.Steps, steps...)
}

func defaultSteps() []devicemgr.Step {
	return []devicemgr.Step{{Name: "nvidia", Plugin: &nvidia.Plugin{}, Independent: true}}
}

// readPlugin lets the kind of plug-in add its own keys to those that all have.
func readPlugin(entry value) (step devicemgr.Step, enabled bool) {
	enabled = true
	keys := map[string]func(value){
		"name":     func(v value) { step.Name = v.name() },
		"enabled":  func(v value) { enabled = v.boolean() },
		"interval": func(v value) { step.Interval = v.duration() },
		"timeout":  func(v value) { step.Timeout = v.duration() },
	}
	builtin, isBuiltin := entry.field("builtin")
	if _, isExec := entry.field("exec"); isExec == isBuiltin {
		entry.failf("needs either builtin or exec")
		return step, false
	}
	if isBuiltin {
		maps.Copy(keys, builtinKeys(builtin.oneOf("nvidia", "amd", "cdi"), &step))
	} else {
		maps.Copy(keys, execKeys(&step))
	}
	entry.fields(keys)
	if program, ok := step.Plugin.(*plugin.Exec); ok {
		step.Name = cmp.Or(step.Name, api.CleanID(filepath.Base(program.Path)))
	}
	step.Settings = fmt.Sprintf("%#v", step.Plugin)
	return step, enabled
}

func builtinKeys(kind string, step *devicemgr.Step) map[string]func(value) {
	step.Name, step.Independent = kind, true
	keys := map[string]func(value){"builtin": func(value) {}}
	switch kind {
	case "nvidia":
		p := &nvidia.Plugin{}
		step.Plugin, step.Classes = p, []string{nvidia.ClassGPU, nvidia.ClassMIG}
		keys["root"] = func(v value) { p.Root = v.path() }
		keys["smi"] = func(v value) { p.SMI = v.path() }
	case "amd":
		p := &amd.Plugin{}
		step.Plugin, step.Classes = p, []string{amd.ClassGPU}
		keys["root"] = func(v value) { p.Root = v.path() }
	case "cdi":
		p := &cdi.Plugin{}
		step.Plugin = p
		keys["dirs"] = func(v value) { p.Dirs = v.list(value.path) }
	}
	return keys
}

func execKeys(step *devicemgr.Step) map[string]func(value) {
	p := &plugin.Exec{}
	step.Plugin = p
	return map[string]func(value){
		"exec":         func(v value) { p.Path = v.path() },
		"args":         func(v value) { p.Args = v.list(value.text) },
		"classes":      func(v value) { step.Classes = v.list(value.name) },
		"step_timeout": func(v value) { step.StepTimeout = v.duration() },
		"uevents": func(v value) {
			v.items(func(filter value) {
				patterns := map[string]string{}
				filter.each(func(field string, v value) {
					patterns[strings.ToUpper(field)] = parsed(v, "a pattern", func(text string) (string, bool) {
						if strings.EqualFold(field, "action") {
							text = strings.ToLower(text) // as are all of the kernel's
						}
						return text, !slices.ContainsFunc(strings.Split(text, "|"), func(alternative string) bool {
							_, err := path.Match(alternative, "")
							return err != nil
						})
					})
				})
				p.Uevents = append(p.Uevents, patterns)
			})
		},
	}
}
