// Package config reads a host's config file and a scheduler's policy file, and
// follows edits to them. Package node acts on what the config says.
//
// Each section has a reader: a function that takes the section's [value], and
// returns what it says.
package config

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/executor"
	"github.com/hotbay/hotbay/slurm"
)

// Config is the content of the file.
type Config struct {
	Startup
	Chain    devicemgr.Chain
	Executor executor.Settings
	// Offers is nil if they are off.
	Offers       *Offers
	Reservations []api.Reservation
	// Owners are users, and groups after an @, who may change the other reservations.
	Owners []string

	// MustRestart is true if the file now has another run_dir or slurm.node than Startup.
	// This program would not see the claims or Slurm jobs there, so it may give out no device.
	MustRestart bool
}

// Startup is the part that a running program cannot change.
type Startup struct {
	RunDir, StateDir string
	Isolation        bool
	// HostTmpfs are those of [tmpfsFolders] that tasks share with the host.
	HostTmpfs []string
	// Slurm is nil on a host that has nothing to do with it.
	Slurm *slurm.Config
	// Containers is nil if tasks cannot have images.
	Containers *cgroup.Containers
}

// tmpfsFolders are those that any user can write, and that hosts keep in memory.
var tmpfsFolders = []string{"/dev/shm", "/tmp", "/var/tmp"}

// OwnTmpfs returns the folders of which each task gets its own, if they are in memory.
func (s Startup) OwnTmpfs() []string {
	return slices.DeleteFunc(slices.Clone(tmpfsFolders), func(dir string) bool { return slices.Contains(s.HostTmpfs, dir) })
}

// hiddenFrom is true if s has claims or Slurm jobs that the running program cannot see.
func (s Startup) hiddenFrom(running Startup) bool {
	node := func(s Startup) string { return cmp.Or(s.Slurm, new(slurm.Config)).Node }
	return s.RunDir != running.RunDir || node(s) != "" && node(s) != node(running)
}

// Parse reads a config. Each error starts with the file's name, the line and
// the key, and all are reported together.
func Parse(name string, data []byte) (Config, error) {
	c := Config{
		Startup: Startup{RunDir: "/run/hotbay", StateDir: "/var/lib/hotbay", Isolation: true},
		Chain:   devicemgr.Chain{Classes: map[string]devicemgr.Class{}, Steps: defaultSteps()},
	}
	if err := readDocument(name, data, c.read); err != nil {
		return Config{}, err
	}
	return c, nil
}

func (c *Config) read(root value) {
	if section, found := root.field("devices"); found { // first, since other sections use the names
		c.Chain.Labels = readDevices(section)
	}
	root.fields(map[string]func(value){
		"version":       func(v value) { v.oneOf("1") },
		"run_dir":       func(v value) { c.RunDir = v.folder() },
		"state_dir":     func(v value) { c.StateDir = v.folder() },
		"isolation":     func(v value) { c.Isolation = v.oneOf("cgroups", "none") != "none" },
		"idle_timeout":  func(v value) { c.Executor.IdleTimeout = v.duration() },
		"max_pids":      func(v value) { c.Executor.MaxPids = v.count(1 << 22) },
		"max_output":    func(v value) { c.Executor.MaxOutput = int64(v.size()) },
		"keep_folders":  func(v value) { c.Executor.KeepFolders = v.duration() },
		"host_tmpfs":    func(v value) { c.HostTmpfs = v.list(func(v value) string { return v.oneOf(tmpfsFolders...) }) },
		"report_budget": func(v value) { c.Executor.ReportBudget = v.size() },
		"classes":       func(v value) { c.Chain.Classes = readClasses(v) },
		"devices":       func(value) {},
		"plugins":       func(v value) { c.Chain.Steps = readPlugins(v) },
		"slurm":         func(v value) { c.Slurm = readSlurm(v) },
		"containers":    func(v value) { c.Containers, c.Executor.CDIDirs = readContainers(v) },
		"offers":        func(v value) { c.Offers = readOffers(v) },
		"reservations":  func(v value) { c.Reservations = readReservations(v, c.DeviceID) },
		"owners":        func(v value) { c.Owners = v.list(value.text) },
	})
	// The rest concerns several sections at once.
	if c.Offers != nil {
		c.Executor.Offers = true
		if c.Offers.Partitions && (c.Slurm == nil || c.Slurm.Partitions == nil) {
			section, _ := root.field("offers")
			section.failf("partitions applies only with slurm.partitions")
		}
		checkOfferable(root, c.Chain.Classes)
	}
	if c.Containers != nil {
		c.Containers.Dir = filepath.Join(c.StateDir, "containers")
		if !c.Isolation {
			section, _ := root.field("containers")
			section.failf("images need isolation, which is set to none")
		}
	}
}
