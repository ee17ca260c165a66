package shim

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"
)

type capabilities [2]unix.CapUserData

func (c *capabilities) read() error {
	return unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &c[0])
}

func (c *capabilities) apply() error {
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &c[0])
}

func (p Plan) dropPrivileges(root bool) error {
	if root {
		// With an empty bounding set, even uid 0 regains nothing at exec.
		for c := uintptr(0); ; c++ {
			if err := unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0); errors.Is(err, unix.EINVAL) {
				break // past the kernel's last
			} else if err != nil {
				return fmt.Errorf("drop capability %d: %w", c, err)
			}
		}
		if err := setIDs(unix.SYS_SETRESGID, unix.Setresgid, p.GID, p.GID); err != nil {
			return fmt.Errorf("become gid %d: %w", p.GID, err)
		}
		if err := becomeUser(p.UID); err != nil {
			return fmt.Errorf("become uid %d: %w", p.UID, err)
		}
	}
	if err := new(capabilities).apply(); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	return nil
}

// becomeUser makes the process untraceable before the user could trace it, since its other
// threads stay root. Until then the saved uid keeps the user out. The exec makes it traceable again.
func becomeUser(uid int) error {
	if err := setIDs(unix.SYS_SETRESUID, unix.Setresuid, uid, 0); err != nil {
		return err
	}
	// A new effective uid resets this to fs.suid_dumpable, so it cannot come first.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	return setIDs(unix.SYS_SETRESUID, unix.Setresuid, uid, uid)
}

// setIDs changes only the calling thread, as the rest of the confinement does. The runtime's
// other threads end at the exec, and to interrupt each would take longer than all the mounts.
// On a 32-bit system that call may take ids of 16 bits, so there it is left to everyThread.
func setIDs(call uintptr, everyThread func(int, int, int) error, id, saved int) error {
	if strconv.IntSize < 64 {
		return everyThread(id, id, saved)
	}
	if _, _, errno := unix.RawSyscall(call, uintptr(id), uintptr(id), uintptr(saved)); errno != 0 {
		return errno
	}
	return nil
}

// asUser runs f with only the file access that the command will have.
func (p Plan) asUser(f func()) error {
	var held capabilities
	if err := held.read(); err != nil {
		return err
	}
	none := held
	none[0].Effective, none[1].Effective = 0, 0
	gid, _ := unix.SetfsgidRetGid(p.GID)
	uid, _ := unix.SetfsuidRetUid(p.UID)
	if err := none.apply(); err != nil {
		return err
	}
	f()
	return errors.Join(held.apply(), unix.Setfsuid(uid), unix.Setfsgid(gid))
}
