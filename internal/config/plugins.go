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

// readPlugins puts NVIDIA's plug-in first, unless the list has it. That plug-in
// does nothing on a host without the driver.
func readPlugins(list value) []devicemgr.Step {
	if !list.atMost(maxPlugins) {
		return nil
	}
	defaults := defaultSteps()
	var steps []devicemgr.Step
	names := map[string]bool{}
	list.items(func(entry value) {
		step, enabled := readPlugin(entry)
		if names[step.Name] && step.Name != "" {
			entry.failf("an earlier plug-in is also called %s; give this one a name", step.Name)
		}
		names[step.Name] = true
		if enabled {
			steps = append(steps, step)
		}
		if _, isNVIDIA := step.Plugin.(*nvidia.Plugin); isNVIDIA {
			defaults = nil
		}
	})
	if len(defaults) > 0 && names[defaults[0].Name] {
		list.failf("the name nvidia is that of a built-in plug-in")
	}
	return append(defaults, steps...)
}

func defaultSteps() []devicemgr.Step {
	return []devicemgr.Step{{Name: "nvidia", Plugin: &nvidia.Plugin{Interval: gpuInterval}, Independent: true, Timeout: nvidia.Timeout}}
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
	switch p := step.Plugin.(type) {
	case *plugin.Exec:
		step.Name = cmp.Or(step.Name, api.CleanID(filepath.Base(p.Path)))
	case *nvidia.Plugin:
		p.Interval = cmp.Or(step.Interval, gpuInterval)
	}
	step.Settings = fmt.Sprintf("%#v", step.Plugin)
	return step, enabled
}

func builtinKeys(kind string, step *devicemgr.Step) map[string]func(value) {
	step.Name = kind
	step.Independent = true
	keys := map[string]func(value){"builtin": func(value) {}}
	switch kind {
	case "nvidia":
		p := &nvidia.Plugin{}
		step.Plugin = p
		step.Classes = []string{nvidia.ClassGPU, nvidia.ClassMIG}
		step.Timeout = nvidia.Timeout
		maps.Copy(keys, nvidiaKeys(p))
		maps.Copy(keys, outsideKeys(&p.Outside))
	case "amd":
		p := &amd.Plugin{}
		step.Plugin = p
		step.Classes = []string{amd.ClassGPU}
		keys["root"] = func(v value) { p.Root = v.path() }
		maps.Copy(keys, outsideKeys(&p.Outside))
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
		"uevents":      func(v value) { v.items(func(v value) { p.Uevents = append(p.Uevents, readUeventFilter(v)) }) },
	}
}

func readUeventFilter(filter value) map[string]string {
	isBad := func(pattern string) bool {
		_, err := path.Match(pattern, "")
		return err != nil
	}
	patterns := map[string]string{}
	filter.each(func(field string, v value) {
		patterns[strings.ToUpper(field)] = parsed(v, "a pattern", func(text string) (string, bool) {
			if strings.EqualFold(field, "action") {
				text = strings.ToLower(text) // the kernel's actions are in lower case
			}
			return text, !slices.ContainsFunc(strings.Split(text, "|"), isBad)
		})
	})
	return patterns
}
