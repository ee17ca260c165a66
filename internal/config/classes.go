package config

import (
	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/glob"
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

func readClass(name string, class value) (devicemgr.Class, bool) {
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
		return devicemgr.Class{Source: sources[0], Shares: shares}, true
	case len(sources) == 0 && shares > 0:
		return devicemgr.Class{Shares: shares}, true
	case ok:
		class.failf("needs either udev or glob; or, if a plug-in finds its devices, shares")
	}
	return devicemgr.Class{}, false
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
