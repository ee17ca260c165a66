package config

import (
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/hotbay/hotbay/devicemgr/nvidia"
	"github.com/hotbay/hotbay/devicemgr/outside"
)

// gpuInterval is the default of every plug-in.
const gpuInterval = 30 * time.Second

// imexChannels is how many the driver has by default.
const imexChannels = 2048

// maxGPUListSize is for each list in a GPU plug-in's settings.
const maxGPUListSize = 100

func nvidiaKeys(p *nvidia.Plugin) map[string]func(value) {
	return map[string]func(value){
		"root":         func(v value) { p.Root = v.path() },
		"smi":          func(v value) { p.SMI = v.path() },
		"graphics":     func(v value) { p.Graphics = v.boolean() },
		"cuda_devices": func(v value) { p.Numbers = v.oneOf("uuids", "numbers") == "numbers" },
		"ignore_faults": func(v value) {
			const expected = "recovery, remap-failed, remap-pending, ecc, fabric, compute-mode, xid, or one such as xid-74"
			p.IgnoreFaults = parsedList(v, expected, func(text string) (nvidia.FaultKind, bool) {
				kind := nvidia.FaultKind(strings.ToLower(text))
				return kind, kind.IsValid()
			})
		},
		"imex_channels": func(v value) {
			p.IMEXChannels = parsedList(v, "a number from 0 to 2047", func(text string) (int, bool) {
				n, err := strconv.Atoi(text)
				return n, err == nil && n >= 0 && n < imexChannels
			})
		},
	}
}

func outsideKeys(policy *outside.Policy) map[string]func(value) {
	return map[string]func(value){
		"outside_use": func(v value) {
			policy.Action = outside.Action(v.oneOf(string(outside.Withhold), string(outside.Preempt), string(outside.Ignore)))
		},
		"ignore_programs": func(v value) {
			patterns := parsedList(v, "a program's name, or a pattern such as obs*", func(text string) (string, bool) {
				_, err := path.Match(text, "")
				return text, err == nil && text != "" && !strings.ContainsAny(text, "/|")
			})
			policy.Except = strings.Join(patterns, "|")
		},
	}
}

func parsedList[T any](list value, expected string, parse func(text string) (T, bool)) (all []T) {
	if list.atMost(maxGPUListSize) {
		list.items(func(v value) { all = append(all, parsed(v, expected, parse)) })
	}
	return all
}
