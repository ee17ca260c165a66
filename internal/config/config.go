// Package config reads a host's config file and a scheduler's policy file, and
// follows edits to them.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/glob"
	"github.com/hotbay/hotbay/devicemgr/udev"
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
}

// Startup is the part that a running program cannot change.
type Startup struct {
	RunDir, StateDir string
	Isolation        bool
	// Slurm is nil on a host that has nothing to do with it.
	Slurm *slurm.Config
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

// readDocument gives read the root of a YAML file, unless that is empty.
func readDocument(name string, data []byte, read func(root value)) error {
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil
	} else if err == nil {
		err = decoder.Decode(&second)
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return syntaxError(name, err)
	case err == nil && second.Content[0].Tag != "!!null":
		return fmt.Errorf("%s:%d: a second YAML document starts here; use only one", name, second.Line)
	}

	var errs []error
	read(value{node: document.Content[0], line: document.Content[0].Line, file: name, errs: &errs})
	return errors.Join(errs...)
}

var yamlError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

// syntaxError supplies the line that the YAML library omits when it is the first.
func syntaxError(name string, err error) error {
	parts := yamlError.FindStringSubmatch(err.Error())
	if parts == nil {
		return fmt.Errorf("%s: %w", name, err)
	} else if parts[1] == "" {
		parts[1] = "1"
	}
	if strings.Contains(parts[2], "cannot start any token") {
		parts[2] += "; indent with spaces, and put quotes around text that starts with @ or %"
	}
	return fmt.Errorf("%s:%s: not valid YAML: %s", name, parts[1], parts[2])
}

func (c *Config) read(root value) {
	root.fields(map[string]func(value){
		"version":       func(v value) { v.oneOf("1") },
		"run_dir":       func(v value) { c.RunDir = v.folder() },
		"state_dir":     func(v value) { c.StateDir = v.folder() },
		"isolation":     func(v value) { c.Isolation = v.oneOf("cgroups", "none") != "none" },
		"idle_timeout":  func(v value) { c.Executor.IdleTimeout = v.duration() },
		"max_pids":      func(v value) { c.Executor.MaxPids = v.count(1 << 22) },
		"report_budget": func(v value) { c.Executor.ReportBudget = v.size() },
		"classes":       func(v value) { v.each(c.readClass) },
		"plugins":       c.readPlugins,
		"slurm":         c.readSlurm,
		"offers":        c.readOffers,
		"reservations":  c.readReservations,
		"owners":        func(v value) { c.Owners = v.list(value.text) },
	})
	c.checkOffers(root)
}

func (c *Config) readClass(name string, class value) {
	if !api.ValidID(name) {
		class.failf("a class name may use only A-Za-z0-9._-")
	}
	var sources []devicemgr.Source
	var shares int
	ok := class.fields(map[string]func(value){
		"shares": func(v value) { shares = int(v.count(1000)) },
		"udev":   func(v value) { sources = append(sources, readUdev(name, v)) },
		"glob": func(v value) {
			pattern := glob.Pattern(v.text())
			if pattern != "" {
				v.check(pattern.Check())
			}
			sources = append(sources, pattern)
		},
	})
	switch {
	case len(sources) == 1:
		c.Chain.Classes[name] = devicemgr.Class{Source: sources[0], Shares: shares}
	case len(sources) == 0 && shares > 0:
		c.Chain.Classes[name] = devicemgr.Class{Shares: shares}
	case ok:
		class.failf("needs either udev or glob; or, if a plug-in finds its devices, shares")
	}
}

func readUdev(name string, rules value) udev.Class {
	class := udev.Class{Name: name, Attrs: map[string]string{}}
	if rules.fields(map[string]func(value){
		"subsystem": func(v value) { class.Subsystem = v.text() },
		"kernel":    func(v value) { class.Kernel = v.text() },
		"serial":    func(v value) { class.Serial = v.text() },
		"attrs":     func(v value) { v.each(func(name string, v value) { class.Attrs[name] = v.text() }) },
	}) {
		rules.check(class.Check())
	}
	return class
}
