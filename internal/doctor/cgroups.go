package doctor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/internal/config"
)

const (
	cgroupRoot   = "/sys/fs/cgroup"
	trialTimeout = 30 * time.Second
)

func isFileSystem(path string, magic int64) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && int64(stat.Type) == magic //nolint:unconvert // its type depends on the architecture
}

// unifiedRoot is where cgroup v2 is mounted, or "" if the executor would not use it.
func unifiedRoot() string {
	for _, dir := range []string{cgroupRoot, cgroupRoot + "/unified"} {
		if isFileSystem(dir, unix.CGROUP2_SUPER_MAGIC) && !isFileSystem(cgroupRoot+"/devices", unix.CGROUP_SUPER_MAGIC) {
			return dir
		}
	}
	return ""
}

// Cgroups confines a trial task. trialArgs make this program call [Trial].
func Cgroups(ctx context.Context, c config.Config, trialArgs ...string) []Finding {
	if !c.Isolation {
		return []Finding{warn("isolation is off: a task can open any device that its user can, and has no limits",
			"Run Hotbay as root, with no isolation: none in the config, unless this host is only for trying things out.")}
	} else if os.Geteuid() != 0 {
		return []Finding{warn("a task can be confined only by root, so that was not tried", "Run the doctor as root.")}
	}
	enforced, err := runTrial(ctx, trialArgs)
	if err != nil {
		return []Finding{fail("a trial task could not be confined: "+err.Error(),
			"Run Hotbay as the host's real root, with cgroups writable under "+cgroupRoot+". A container must be privileged.")}
	}
	version := 1
	available := map[string]bool{"cpu": enforced.CPU, "memory": enforced.Memory, "pids": enforced.Pids}
	// On v2 the doctor's own cgroup says nothing of what the agent will hand down.
	if root := unifiedRoot(); root != "" {
		version = 2
		listed, _ := os.ReadFile(root + "/cgroup.controllers") // it then has none
		for name := range available {
			available[name] = slices.Contains(strings.Fields(string(listed)), name)
		}
	}
	findings := []Finding{ok("a trial task was confined, on cgroup v%d", version)}
	if missing := slices.DeleteFunc([]string{"cpu", "memory", "pids"}, func(name string) bool { return available[name] }); len(missing) > 0 {
		findings = append(findings, warn(
			fmt.Sprintf("tasks will get no limit of %s: cgroup v%d has no such controller here", strings.Join(missing, ", "), version),
			"See that the kernel's command line has no cgroup_disable, and that a container is delegated those controllers."))
	}
	return findings
}

// runTrial gives the trial a session of its own. Otherwise, on v2, it might move
// the caller's shell to another cgroup, as an executor does its own session.
func runTrial(ctx context.Context, args []string) (enforced cgroup.Enforcement, err error) {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, "/proc/self/exe", args...)
	cmd.Stderr = &complaint
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = trialTimeout
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	out, err := cmd.Output()
	if err != nil {
		return enforced, errors.New(cmp.Or(strings.TrimPrefix(strings.TrimSpace(complaint.String()), "hotbay: "), err.Error()))
	}
	err = json.Unmarshal(out, &enforced)
	return enforced, err
}

// Trial runs "true" as an executor runs a task, and writes what was enforced.
func Trial(ctx context.Context, w io.Writer) (err error) {
	runDir, err := os.MkdirTemp("", "hotbay-doctor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(runDir)
	host, err := cgroup.Open(runDir)
	if err != nil {
		return err
	}
	group, err := host.NewGroup(cgroup.User{}, cgroup.Limits{CPUs: 1, Memory: 256 << 20, Pids: 4096})
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), trialTimeout)
		defer cancel()
		err = errors.Join(err, group.Destroy(ctx))
	}()
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	// Confinement has worked on a host that has no such program, too.
	_, err = group.Start(ctx, cgroup.Command{Path: "true", Args: []string{"true"}, Env: []string{"PATH=/usr/bin:/bin"}, Dir: "/"})
	if err != nil && !errors.Is(err, cgroup.ErrCommand) {
		return err
	}
	return json.NewEncoder(w).Encode(host.Enforces())
}
