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

// The shim starts here, so that it does not wait for the rest of the program to initialise.
// This also keeps it on the main thread, whose namespaces are those that a hook finds by its pid.
func init() {
	if len(os.Args) > 0 && os.Args[0] == Name {
		run()
	}
}

// run is the shim. It does not return.
func run() {
	// Namespaces, capabilities, no_new_privs and v1 cgroups belong to a thread.
	runtime.LockOSThread()
	parent := os.NewFile(socketFD, "parent")

	var plan Plan
	ready := getReady() == nil
	err := takeStreams(socketFD)
	if err == nil {
		err = json.NewDecoder(parent).Decode(&plan)
	}
	if err == nil && !ready {
		err = getReady() // the fault may have passed during the wait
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

// getReady does what needs no plan, so that a shim which waits has it behind it.
func getReady() error {
	_ = json.Unmarshal([]byte(`{"View":{"Nodes":[{}]},"Memlock":{}}`), new(Plan)) // the decoder learns the types
	return errors.Join(closeDescriptorsOnExec(), leaveTerminal())
}

// takeStreams makes what the parent sends first this process's standard streams.
func takeStreams(socket int) error {
	rights := make([]byte, unix.CmsgSpace(len(Streams{})*4))
	_, size, _, _, err := unix.Recvmsg(socket, make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("receive the streams", err)
	}
	fds := descriptorsIn(rights[:size])
	if len(fds) != len(Streams{}) {
		return errors.New("the parent has sent no streams")
	}
	return errors.Join(unix.Dup3(fds[0], unix.Stdin, 0), unix.Dup3(fds[1], unix.Stdout, 0), unix.Dup3(fds[2], unix.Stderr, 0))
}

// descriptorsIn returns those that have come in a control message.
func descriptorsIn(rights []byte) (fds []int) {
	if messages, _ := unix.ParseSocketControlMessage(rights); len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	return fds
}

func (p Plan) confine() error {
	if p.View != nil {
		if err := copyMounts(); err != nil {
			return fmt.Errorf("make a mount namespace: %w", err)
		}
	}
	if p.Hold {
		if err := sendNamespaces(); err != nil {
			return fmt.Errorf("send the namespaces: %w", err)
		}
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
