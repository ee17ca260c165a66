package shim

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Main is the shim. It does not return.
func Main() {
	// Capabilities, no_new_privs and v1 cgroups belong to a thread.
	runtime.LockOSThread()
	parent := os.NewFile(socketFD, "parent")

	var plan Plan
	err := takeStreams(socketFD)
	if err == nil {
		err = json.NewDecoder(parent).Decode(&plan)
	}
	if err == nil && plan.Update != nil {
		if err = plan.update(); err == nil {
			os.Exit(0)
		}
	} else if err == nil {
		err = plan.confine()
	}
	confined := err == nil
	if confined {
		err = plan.exec()
	}
	_, inImage := errors.AsType[imageError](err)
	_ = json.NewEncoder(parent).Encode(Failure{Message: err.Error(), InCommand: confined || inImage})
	os.Exit(127)
}

// takeStreams makes what the parent sends first this process's standard streams.
func takeStreams(socket int) error {
	rights := make([]byte, unix.CmsgSpace(len(Streams{})*4))
	_, size, _, _, err := unix.Recvmsg(socket, make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("receive the streams", err)
	}
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(rights[:size]); len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	if len(fds) != len(Streams{}) {
		return errors.New("the parent has sent no streams")
	}
	return errors.Join(unix.Dup3(fds[0], unix.Stdin, 0), unix.Dup3(fds[1], unix.Stdout, 0), unix.Dup3(fds[2], unix.Stderr, 0))
}

func (p Plan) confine() error {
	if err := closeDescriptorsOnExec(); err != nil {
		return err
	}
	if err := leaveTerminal(); err != nil {
		return err
	}
	if p.Terminal {
		if err := takeTerminal(); err != nil {
			return fmt.Errorf("take the terminal: %w", err)
		}
	}
	root := os.Geteuid() == 0
	if root {
		if err := unix.Setgroups(p.Groups); err != nil {
			return fmt.Errorf("set groups: %w", err)
		}
	} else if p.UID != os.Geteuid() {
		return fmt.Errorf("only root can become uid %d", p.UID)
	}
	if p.Root != nil {
		if err := p.buildRoot(); err != nil {
			return fmt.Errorf("set up the image: %w", err)
		}
	} else if p.View != nil {
		if err := p.mountView(); err != nil {
			return err
		}
	}
	for _, file := range p.Join {
		if err := os.WriteFile(file, []byte("0"), 0); err != nil {
			return fmt.Errorf("join the cgroup: %w", err)
		}
	}
	if err := p.changeRoot(); err != nil {
		return err
	}
	if p.View != nil {
		if err := lockCgroups(); err != nil {
			return err
		}
	}
	if err := unix.Setrlimit(unix.RLIMIT_MEMLOCK, &p.Memlock); err != nil {
		return fmt.Errorf("restore RLIMIT_MEMLOCK: %w", err)
	}
	if !p.onForeignFiles() {
		if err := os.Chdir(p.Dir); err != nil {
			return err
		}
	}
	if err := p.dropPrivileges(root); err != nil {
		return err
	}
	// Nobody revokes a pulled card from an orphan. A change of user clears this
	// setting, so it comes last.
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return fmt.Errorf("set the parent-death signal: %w", err)
	}
	if os.Getppid() != p.Parent {
		return errors.New("the parent has died")
	}
	return nil
}

func (p Plan) exec() error {
	// An image's links are followed only as the user, since one can lead
	// through /proc to anywhere on the host.
	if p.onForeignFiles() {
		if err := os.Chdir(p.Dir); err != nil {
			return err
		}
	}
	if p.Chdir != "" {
		if err := os.Chdir(p.Chdir); err != nil {
			return err
		}
	}
	for _, variable := range p.Env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			_ = os.Setenv("PATH", path) // without it, the look-up says so
		}
	}
	path, err := exec.LookPath(p.Path)
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return fmt.Errorf("%.200q: %w", p.Path, errors.Unwrap(err))
	}
	if err = unix.Exec(path, p.Args, p.Env); errors.Is(err, unix.ENOENT) {
		err = errors.New("its interpreter does not exist, as when a script's lines end in CRLF")
	}
	return fmt.Errorf("%.200q: %w", path, err)
}

// leaveTerminal matters only when the parent was started by hand.
func leaveTerminal() error {
	if terminal, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		return os.NewSyscallError("leave the terminal", unix.IoctlSetInt(terminal, unix.TIOCNOTTY, 0))
	}
	return nil
}

// takeTerminal first joins the parent's process group, since the leader of one cannot
// start a session.
func takeTerminal() error {
	group, err := unix.Getpgid(os.Getppid())
	if err != nil {
		return err
	} else if err := unix.Setpgid(0, group); err != nil {
		return err
	} else if _, err := unix.Setsid(); err != nil {
		return err
	}
	return unix.IoctlSetInt(unix.Stdin, unix.TIOCSCTTY, 0)
}

// closeDescriptorsOnExec covers the socket to the parent, and whatever the
// parent's own parent leaked to it.
func closeDescriptorsOnExec() error {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
	return err
}
