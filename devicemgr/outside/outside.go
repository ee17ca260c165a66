// Package outside tells the processes that use a GPU outside Hotbay from Hotbay's own
// tasks, and from programs that only show or watch it.
package outside

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/uevent"
)

// Action is what becomes of a GPU that is used outside Hotbay.
type Action string

// The actions. The zero Action is Withhold.
const (
	Withhold Action = "withhold"
	// Preempt also ends the GPU's borrowers.
	Preempt Action = "preempt"
	Ignore  Action = "ignore"
)

// bystanders are display servers, monitors and the driver's daemons.
const bystanders = "X|Xorg|Xwayland|gnome-shell|gnome-remote-d*|kwin*|plasmashell|mutter*|sway|weston|Hyprland|" +
	"nvidia-smi|nvidia-persiste*|nvidia-cuda-mps*|nv-hostengine|nv-fabricmanage*|dcgm-exporter|nvtop|nvitop|amd-smi|rocm-smi|rdcd"

// commSize is as much of a program's name as the kernel keeps.
const commSize = 15

// Policy is a plug-in's setting.
type Policy struct {
	Action Action
	// Except has more programs that do not count, as a udev pattern such as "obs|ffmpeg*".
	Except string
}

// Process is one that is no task's.
type Process struct {
	PID int `json:"pid"`
	// Program is the name of its file.
	Program string `json:"program"`
	User    string `json:"user"`
}

// Find looks a process up in a procfs. It is false for one of a task, and one that has gone.
func Find(procfs string, pid int) (Process, bool) {
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(procfs, strconv.Itoa(pid), name))
		return string(text)
	}
	// A task that is not confined has no cgroup of its own.
	if isTaskGroup(read("cgroup")) || strings.Contains("\x00"+read("environ"), "\x00"+api.EnvDevices+"=") {
		return Process{}, false
	}
	_, ids, exists := strings.Cut(read("status"), "\nUid:\t")
	command, _, _ := strings.Cut(read("cmdline"), "\x00")
	if !exists || command == "" { // one that is exiting shows neither its group nor its variables
		return Process{}, false
	}
	uid, _, _ := strings.Cut(ids, "\t")
	p := Process{PID: pid, Program: strings.TrimSpace(read("comm")), User: "uid " + uid}
	if name := filepath.Base(command); len(p.Program) == commSize && strings.HasPrefix(name, p.Program) {
		p.Program = fmt.Sprintf("%.80s", name)
	}
	if account, err := user.LookupId(uid); err == nil {
		p.User = account.Username
	}
	return p, true
}

// isTaskGroup reads /proc/PID/cgroup. Package cgroup names a task's group hotbay-ID-N,
// with an id of 12 characters.
func isTaskGroup(groups string) bool {
	for name := range strings.FieldsFuncSeq(groups, func(r rune) bool { return r == '/' || r == '\n' }) {
		if matches, _ := filepath.Match("hotbay-????????????-[0-9]*", name); matches {
			return true
		}
	}
	return false
}

// Mark notes in an inventory the first of a device's processes that counts.
func (p Policy) Mark(inv *api.Inventory, device string, processes []Process) {
	if p.Action == Ignore {
		return
	}
	for _, process := range processes {
		if harmless, _ := uevent.Match(bystanders+"|"+p.Except, process.Program); harmless {
			continue
		} else if inv.InUse == nil {
			inv.InUse = map[string]api.OutsideUse{}
		}
		by := fmt.Sprintf("%s, with %s (pid %d)", process.User, process.Program, process.PID)
		inv.InUse[device] = api.OutsideUse{By: by, Preempt: p.Action == Preempt}
		return
	}
}
