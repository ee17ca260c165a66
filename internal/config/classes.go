package config

import (
	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/glob"
	"github.com/hotbay/hotbay/devicemgr/plugin"
	"github.com/hotbay/hotbay/devicemgr/udev"
)

const maxClasses = 1000

func readClasses(section value) map[string]devicemgr.Class {
	classes := map[string]devicemgr.Class{}
	section.each(func(name string, entry value) {
		if len(classes) == maxClasses {
			entry.failf("too many classes: the limit is %d", maxClasses)
		} else if class, ok := readClass(name, entry); ok {
			classes[name] = class
		}
	})
	return classes
}

func readClass(name string, entry value) (class devicemgr.Class, ok bool) {
	if !api.ValidID(name) {
		entry.failf("a class name may use only A-Za-z0-9._-")
	}
	var sources []devicemgr.Source
	var parts udev.Parts
	var check devicemgr.Check
	ok = entry.fields(map[string]func(value){
		"udev":           func(v value) { sources = append(sources, readUdev(name, v)) },
		"usb_ports":      func(v value) { sources = append(sources, readKits(name, v)) },
		"glob":           func(v value) { sources = append(sources, readGlob(v)) },
		"parts":          func(v value) { parts = readParts(v) },
		"shares":         func(v value) { class.Shares = int(v.count(1000)) },
		"replug_wait":    func(v value) { class.ReplugWait = v.wait() },
		"spread":         func(v value) { class.Spread = v.boolean() },
		"max_failures":   func(v value) { class.MaxFailures = int(v.count(1000)) },
		"check":          func(v value) { check.Command = v.command() },
		"check_interval": func(v value) { check.Interval = v.duration() },
		"check_timeout":  func(v value) { check.Timeout = v.duration() },
		"power":          func(v value) { class.Power = plugin.Power(v.command()) },
	})
	if check.Command != nil {
		class.Check = &check
	}
	if len(sources) == 1 {
		class.Source = withParts(entry, sources[0], parts)
	}
	switch {
	case !ok:
	case len(sources) > 1, sources == nil && (parts != nil || entry.empty()):
		entry.failf("needs either udev or glob or usb_ports; or, if a plug-in finds its devices, a setting such as shares")
	case check.Command == nil && check.Interval+check.Timeout > 0:
		entry.failf("check_interval and check_timeout need a check")
	}
	return class, len(sources) < 2
}

func readGlob(v value) glob.Pattern {
	pattern := glob.Pattern(v.text())
	if pattern != "" {
		v.check(pattern.Check())
	}
	return pattern
}

func readKits(name string, ports value) udev.Kits {
	before := ports.errs.count
	kits := udev.Kits{Name: name, Ports: ports.list(value.text)}
	if ports.errs.count == before {
		ports.check(kits.Check())
	}
	return kits
}

func readParts(section value) udev.Parts {
	parts, ok := udev.Parts{}, true
	section.each(func(name string, entry value) {
		var part udev.Part
		ok = entry.fields(map[string]func(value){
			"subsystem": func(v value) { part.Subsystem = v.text() },
			"kernel":    func(v value) { part.Kernel = v.text() },
			"attrs":     func(v value) { part.Attrs = v.table() },
			"port":      func(v value) { part.Port = v.text() },
		}) && ok
		parts[name] = part
	})
	if ok {
		section.check(parts.Check())
	}
	return parts
}

func withParts(class value, source devicemgr.Source, parts udev.Parts) devicemgr.Source {
	switch s := source.(type) {
	case udev.Kits:
		s.Parts = parts
		return s
	case udev.Class:
		for name, part := range parts {
			if part.Port != "" {
				class.failf("the part %s has a port, which only a kit's parts can have: see usb_ports", name)
			}
		}
		s.Parts = parts
		return s
	default:
		if parts != nil {
			class.failf("parts need udev or usb_ports")
		}
		return source
	}
}

func readUdev(name string, rules value) udev.Class {
	class := udev.Class{Name: name, Attrs: map[string]string{}}
	if rules.fields(map[string]func(value){
		"subsystem": func(v value) { class.Subsystem = v.text() },
		"kernel":    func(v value) { class.Kernel = v.text() },
		"serial":    func(v value) { class.Serial = v.text() },
		"attrs":     func(v value) { class.Attrs = v.table() },
	}) {
		rules.check(class.Check())
	}
	return class
}
