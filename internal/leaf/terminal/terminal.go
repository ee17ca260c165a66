// Package terminal makes pseudo-terminals whose master side has deadlines.
package terminal

import (
	"cmp"
	"errors"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// EndOfFile is Ctrl-D.
const EndOfFile = "\x04"

// Open returns both sides of a terminal of that size. The caller must close them.
func Open(rows, cols int) (master, slave *os.File, _ error) {
	blocking, slave, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer blocking.Close()
	// Only a descriptor that does not block when its file is made gets deadlines.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, nil, errors.Join(err, slave.Close())
	}
	err = unix.SetNonblock(fd, true)
	master = os.NewFile(uintptr(fd), blocking.Name())
	if err := cmp.Or(err, Resize(master, rows, cols)); err != nil {
		return nil, nil, errors.Join(err, master.Close(), slave.Close())
	}
	return master, slave, nil
}

// Resize sends SIGWINCH to the terminal's foreground, if the size has changed.
func Resize(master *os.File, rows, cols int) error {
	conn, err := master.SyscallConn()
	if err != nil {
		return err
	}
	closed := conn.Control(func(fd uintptr) {
		err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(rows), Col: uint16(cols)})
	})
	return cmp.Or(closed, err)
}
