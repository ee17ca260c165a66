package doctor

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
)

// meddler is a daemon of the host that opens devices, whoever has claimed them.
type meddler struct {
	name, harm string
	// socket, if set, starts it on demand. ignore is the udev property that keeps it off a device.
	socket, ignore string
	// opens returns the sysfs folders of what it would open.
	opens func(root fs.FS, d api.Device) []string
}

var meddlers = []meddler{
	{name: "ModemManager", harm: "sends AT commands to each new serial port", ignore: "ID_MM_DEVICE_IGNORE", opens: serialPorts},
	{name: "pcscd", harm: "serves a claimed card reader to every task", socket: "run/pcscd/pcscd.comm", ignore: "PCSCLITE_IGNORE", opens: cardReaders},
}

// Daemons warns of each such daemon, unless udev keeps it off every device that it would open.
// root is the host's file system.
func Daemons(root fs.FS, report api.Report) (findings []Finding) {
	for _, m := range meddlers {
		if !m.isThere(root) {
			continue
		}
		var opened, spared []string
		for _, d := range report.Devices {
			dirs := m.opens(root, d)
			if slices.ContainsFunc(dirs, func(dir string) bool { return !hasProperty(root, dir, m.ignore+"=1") }) {
				opened = append(opened, d.NameOrID())
			} else if dirs != nil {
				spared = append(spared, d.NameOrID())
			}
		}
		text := fmt.Sprintf("%s is on this host, and %s", m.name, m.harm)
		remedy := fmt.Sprintf("Disable it, or have a udev rule set %s for your devices: see reference/boards.md in the manual.", m.ignore)
		switch {
		case opened != nil:
			findings = append(findings, warn(fmt.Sprintf("%s: %.200s", text, strings.Join(opened, ", ")), remedy))
		case spared != nil:
			findings = append(findings, ok("udev keeps %s off your devices", m.name))
		default:
			findings = append(findings, warn(text+", though no such device is plugged in now", remedy))
		}
	}
	return findings
}

func (m meddler) isThere(root fs.FS) bool {
	if _, err := fs.Stat(root, m.socket); err == nil {
		return true
	}
	processes, _ := fs.Glob(root, "proc/[0-9]*/comm") // the pattern is valid
	return slices.ContainsFunc(processes, func(file string) bool { return readText(root, file) == m.name })
}

func serialPorts(root fs.FS, d api.Device) (dirs []string) {
	for _, path := range d.Nodes {
		info, err := fs.Stat(root, strings.TrimPrefix(path, "/"))
		if err != nil {
			continue
		}
		stat, _ := info.Sys().(*syscall.Stat_t)
		dir := fmt.Sprintf("sys/dev/char/%d:%d", unix.Major(stat.Rdev), unix.Minor(stat.Rdev))
		if subsystem, _ := fs.ReadLink(root, dir+"/subsystem"); info.Mode()&fs.ModeCharDevice != 0 && strings.HasSuffix(subsystem, "/tty") {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// cardReaders looks behind the device's USB port too, since it may be a kit.
func cardReaders(root fs.FS, d api.Device) (dirs []string) {
	const smartCard = "0b"
	if port := d.Attributes["port"]; api.ValidID(port) {
		classes, _ := fs.Glob(root, "sys/bus/usb/devices/"+port+"[.:]*/bInterfaceClass") // the pattern is valid
		for _, file := range classes {
			if device, _, _ := strings.Cut(file, ":"); readText(root, file) == smartCard {
				dirs = append(dirs, device)
			}
		}
	}
	return dirs
}

// hasProperty looks into udevd's database.
func hasProperty(root fs.FS, dir, property string) bool {
	return slices.Contains(strings.Split(readText(root, "run/udev/data/c"+readText(root, dir+"/dev")), "\n"), "E:"+property)
}

// readText is "" for a file that cannot be read.
func readText(root fs.FS, file string) string {
	data, _ := fs.ReadFile(root, file)
	return strings.TrimSpace(string(data))
}
