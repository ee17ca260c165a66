package config

import (
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/amd"
	"github.com/hotbay/hotbay/devicemgr/glob"
	"github.com/hotbay/hotbay/devicemgr/nvidia"
	"github.com/hotbay/hotbay/devicemgr/plugin"
	"github.com/hotbay/hotbay/devicemgr/udev"
	"github.com/hotbay/hotbay/executor"
)

const everyKey = `version: 1
run_dir: /run/lab/
state_dir: /var/lab
isolation: none
idle_timeout: 90s
max_pids: 100
max_output: 20GiB
keep_folders: 2d
host_tmpfs: [/dev/shm, /tmp]
report_budget: 512KiB
classes:
  card:
    udev: {subsystem: tty, kernel: "ttyUSB*", serial: sn, attrs: &ftdi {idVendor: 0403}}
  raw:
    udev: {subsystem: usb, attrs: *ftdi}
  dongle:
    glob: /dev/dongles/*
    shares: 2
  gpu: {shares: 4}
plugins:
  - {builtin: amd, root: /host}
  - {builtin: cdi, dirs: [/etc/cdi], enabled: false}
  - exec: /etc/fpga.sh
    args: [-n, 2]
    classes: [fpga]
    uevents: [{subsystem: pci}]
    interval: 1m
    timeout: 2s
    step_timeout: 1h
slurm:
offers: false
`

func TestParseAsPeopleSaveIt(t *testing.T) {
	ftdi := map[string]string{"idVendor": "0403"}
	want := Config{
		Startup{RunDir: "/run/lab", StateDir: "/var/lab", HostTmpfs: []string{"/dev/shm", "/tmp"}},
		devicemgr.Chain{
			Classes: map[string]devicemgr.Class{
				"card":   {Source: udev.Class{Name: "card", Subsystem: "tty", Kernel: "ttyUSB*", Serial: "sn", Attrs: ftdi}},
				"raw":    {Source: udev.Class{Name: "raw", Subsystem: "usb", Attrs: ftdi}},
				"dongle": {Source: glob.Pattern("/dev/dongles/*"), Shares: 2},
				"gpu":    {Shares: 4},
			},
			Steps: []devicemgr.Step{
				{Name: "nvidia", Plugin: &nvidia.Plugin{Interval: 30 * time.Second}, Independent: true, Timeout: 3 * time.Minute},
				{Name: "amd", Plugin: &amd.Plugin{Root: "/host"}, Independent: true, Classes: []string{"gpu"}},
				{
					Name: "fpga.sh", Plugin: &plugin.Exec{Path: "/etc/fpga.sh", Args: []string{"-n", "2"}, Uevents: []map[string]string{{"SUBSYSTEM": "pci"}}},
					Classes: []string{"fpga"}, Interval: time.Minute, Timeout: 2 * time.Second, StepTimeout: time.Hour,
				},
			},
		},
		executor.Settings{IdleTimeout: 90 * time.Second, MaxPids: 100, MaxOutput: 20 << 30, KeepFolders: 48 * time.Hour, ReportBudget: 512 << 10},
		nil, nil, nil, false,
	}
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + everyKey)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"plain":        everyKey,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(everyKey, "\n", "\r\n"),
		"UTF-16":       string(wide),
		"markers":      "---\n" + everyKey + "---\n",
		"Mesos' units": strings.Replace(everyKey, "90s", "1.5mins", 1),
	} {
		got, err := Parse("c.yaml", []byte(text))
		if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(nvidia.Plugin{}, plugin.Exec{}), cmpopts.IgnoreFields(devicemgr.Step{}, "Settings")); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestAnEmptyFileGivesTheDefaults(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "---\n", "classes:\n"} {
		got, err := Parse("c.yaml", []byte(text))
		if err != nil || !cmp.Equal(got.Startup, Startup{"/run/hotbay", "/var/lib/hotbay", true, nil, nil, nil}) || len(got.Chain.Classes) != 0 {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestAPluginsSettingsChangeOnlyWithIt(t *testing.T) {
	settings := func(entry string) string {
		c, err := Parse("c.yaml", []byte("plugins: [{builtin: nvidia, enabled: false}, "+entry+"]"))
		if err != nil || len(c.Chain.Steps) != 1 {
			t.Fatalf("got %+v, %v", c, err)
		}
		return c.Chain.Steps[0].Settings
	}
	const entry = "{exec: /x, uevents: [{a: b, c: d}]}"
	first, again, other := settings(entry), settings(entry), settings("{exec: /x, uevents: [{a: b}]}")
	if first != again || first == other {
		t.Errorf("got %s, then %s, and for another %s", first, again, other)
	}
}

func TestErrorsGiveFileLineAndKey(t *testing.T) {
	const class = "classes:\n  card:\n"
	for text, want := range map[string]string{
		"version: 2":                             `c.yaml:1: version: expected 1, got "2"`,
		"\nrun-dir: /x":                          "c.yaml:2: run-dir: unknown key; did you mean run_dir? the keys here are classes, ",
		"run_dir: run":                           "c.yaml:1: run_dir: expected the absolute path",
		"run_dir:":                               "c.yaml:1: run_dir: needs a value",
		"isolation: off":                         `c.yaml:1: isolation: expected cgroups or none, got "off"`,
		"idle_timeout: 60":                       "c.yaml:1: idle_timeout: expected a duration",
		"max_pids: 0":                            "c.yaml:1: max_pids: expected a whole number",
		"report_budget: 4XB":                     "c.yaml:1: report_budget: expected a size",
		"max_pids: 1\nmax_pids: 2":               "c.yaml:2: max_pids: already set on line 1",
		"max_pids: x\nversion: y":                "c.yaml:2: version: ",
		"- a":                                    "c.yaml:1: top level: expected keys and values",
		"a: 1\n---\nb: 2":                        "c.yaml:2: a second YAML document",
		"classes:\n\tcard: x":                    "c.yaml:2: not valid YAML: ",
		"slurm: {interval: 2s}":                  "c.yaml:1: slurm: needs node",
		"slurm: {node: 'n[1-2]'}":                "c.yaml:1: slurm.node: expected one name",
		"slurm: {partitions: main}":              "c.yaml:1: slurm.partitions: expected a list",
		"slurm: {partitions: [a], policy: jump}": "c.yaml:1: slurm.policy: applies only with node",
		"slurm: {node: n1, max_pending: 5}":      "c.yaml:1: slurm.max_pending: applies only with partitions",
		"slurm: {node: n1, policy: polite}":      "c.yaml:1: slurm.policy: expected yield or jump or hold-back or watch",
		"plugins: [{exec: fpga.sh}]":             "c.yaml:1: plugins[0].exec: expected an absolute path",
		"plugins: [{builtin: nvidia, ignore_faults: [hot]}]":   "plugins[0].ignore_faults[0]: expected recovery, remap-failed",
		"plugins: [{builtin: nvidia, imex_channels: [-1]}]":    "plugins[0].imex_channels[0]: expected a number from 0 to 2047",
		"plugins: [{builtin: amd, ignore_programs: [/bin/x]}]": "plugins[0].ignore_programs[0]: expected a program's name",
		"plugins: [{builtin: amd, outside_use: kill}]":         "plugins[0].outside_use: expected withhold or preempt or ignore",
		"plugins: [nvidia]":                                     "c.yaml:1: plugins[0]: needs either builtin or exec",
		"plugins: {builtin: amd}":                               "c.yaml:1: plugins: expected a list",
		"plugins:\n- builtin: intel":                            "c.yaml:2: plugins[0].builtin: expected nvidia or amd or cdi",
		"plugins:\n- {builtin: amd, smi: /x}":                   "c.yaml:2: plugins[0].smi: unknown key",
		"plugins:\n- exec: /a/x\n- exec: /b/x":                  "c.yaml:3: plugins[1]: an earlier plug-in is also called x",
		"plugins: [{exec: /nvidia}]":                            "the name nvidia is that of a built-in plug-in",
		"reservations: [{node: true}]":                          "c.yaml:1: reservations[0]: it needs an owner",
		"reservations: [{class: a, devices: [b], users: [c]}]":  "c.yaml:1: reservations[0]: it needs one of node, class and devices",
		"reservations: [{node: true, users: [a], from: soon}]":  "c.yaml:1: reservations[0].from: expected a time",
		"reservations: [{node: true, users: [a], max_wait: 5}]": "c.yaml:1: reservations[0].max_wait: expected a duration",
		"reservations:\n- {class: a, users: [a]}\n- {node: true, roles: [b], from: 2999-01-01}": "c.yaml:3: reservations[1]: it overlaps reservation config-1 (class a, for user a)",
		"slurm: {node: a, lend: true, max_wait: 6s}":                                            "c.yaml:1: slurm.max_wait: at most 5s",
		"slurm: {node: a, max_wait: 1s}":                                                        "c.yaml:1: slurm.max_wait: applies only with lend",
		"reservations: [a]":                                                                     "c.yaml:1: reservations[0]: expected keys and values",
		"offers: yes":                                                                           "c.yaml:1: offers: expected true or false",
		"offers: [card]":                                                                        "c.yaml:1: offers: expected keys and values",
		"offers: {roles: {card: 'a b'}}":                                                        "c.yaml:1: offers.roles.card: expected a role",
		"offers: {roles: {card: '*'}}":                                                          "c.yaml:1: offers.roles.card: expected a role",
		"offers: {scalars: [gpus]}":                                                             "c.yaml:1: offers.scalars[0]: a class cannot be offered as gpus",
		"offers: {partitions: true}":                                                            "c.yaml:1: offers: partitions applies only with slurm.partitions",
		"offers: {}\nclasses: {mem: {shares: 2}}":                                               "c.yaml:2: classes.mem: a class cannot be offered as mem",
		"classes:\n  - card":                                                                    "c.yaml:1: classes: expected keys and values",
		"classes:\n  a b: {glob: /dev/x}":                                                       "c.yaml:2: classes.a b: a class name may use only",
		class:                                                                                   "c.yaml:2: classes.card: needs either udev or glob",
		class + "    glob: dev/*":                                                               `c.yaml:3: classes.card.glob: "dev/*" must be an absolute path`,
		class + "    glob: [/a, /b]":                                                            "c.yaml:3: classes.card.glob: expected one value",
		class + "    udev: {}":                                                                  "c.yaml:3: classes.card.udev: subsystem is missing",

		class + "    glob: /a\n    udev: {subsystem: tty}":                   "c.yaml:2: classes.card: needs either udev or glob",
		class + "    udev: {subsystem: tty, attrs: {idVendor: '[0'}}":        `c.yaml:3: classes.card.udev: attrs.idVendor "[0": syntax error`,
		class + "    udev:\n      subsystem: tty\n      attrs: {idVendor: }": "c.yaml:5: classes.card.udev.attrs.idVendor: needs a value",
	} {
		if _, err := Parse("c.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}
