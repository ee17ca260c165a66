// Package testbed is what the demo and the end-to-end tests stand on: private
// namespaces, cards that can be plugged and pulled, and a scheduler's memory.
package testbed

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// outerVariable names the parent's mount namespace, so that a stray value can
// never make a process rearrange the host's mounts.
const outerVariable = "HOTBAY_TESTBED_OUTER"

// Enter gives the program a network and a mount namespace of its own, so that
// the cards it makes are seen by nobody else and vanish with it.
//
// To do so it runs the program again, and exits as that does. So it returns nil
// only in the second process, and an error if the namespaces cannot be had.
func Enter() error {
	if os.Geteuid() != 0 {
		return errors.New("this is not root")
	}
	own, err := os.Readlink("/proc/self/ns/mnt")
	if err != nil {
		return err
	}
	parent, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", os.Getppid()))
	if parent != "" && parent == os.Getenv(outerVariable) && parent != own {
		return errors.Join(os.Unsetenv(outerVariable), furnish())
	}
	status, err := runAgain(outerVariable + "=" + own)
	if err == nil {
		os.Exit(status)
	}
	return err
}

func runAgain(variable string) (status int, err error) {
	// The parent-death signal follows the thread that started the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer signal.Stop(signals)
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	cmd := &exec.Cmd{
		Path: self, Args: os.Args, Env: append(os.Environ(), variable),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET, Pdeathsig: syscall.SIGTERM},
	}
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("make namespaces: %w", err)
	}
	go func() {
		for sig := range signals {
			_ = cmd.Process.Signal(sig) // it may have exited
		}
	}()
	_ = cmd.Wait() // the exit code says it all
	return cmd.ProcessState.ExitCode(), nil
}

// furnish brings up loopback, and mounts a sysfs that shows this network
// namespace's devices and still has the cgroups in it.
func furnish() error {
	loopback, err := netlink.LinkByName("lo")
	if err == nil {
		err = netlink.LinkSetUp(loopback)
	}
	if err == nil {
		// With no other address, getaddrinfo(AI_ADDRCONFIG) fails even for 127.0.0.1.
		err = netlink.AddrAdd(loopback, &netlink.Addr{Scope: unix.RT_SCOPE_HOST, IPNet: &net.IPNet{IP: net.IPv4(127, 0, 0, 2), Mask: net.CIDRMask(8, 32)}})
	}
	if err != nil {
		return fmt.Errorf("bring up loopback: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	staging, err := os.MkdirTemp("", "hotbay-sysfs-")
	if err != nil {
		return err
	}
	defer os.Remove(staging)
	for _, step := range []func() error{
		func() error { return unix.Mount("sysfs", staging, "sysfs", 0, "") },
		func() error {
			return unix.Mount("/sys/fs/cgroup", staging+"/fs/cgroup", "", unix.MS_BIND|unix.MS_REC, "")
		},
		func() error { return unix.Unmount("/sys", unix.MNT_DETACH) },
		func() error { return unix.Mount(staging, "/sys", "", unix.MS_MOVE, "") },
	} {
		if err := step(); err != nil {
			_ = unix.Unmount(staging, unix.MNT_DETACH) // so that it can be removed
			return fmt.Errorf("mount a new sysfs: %w", err)
		}
	}
	return nil
}
