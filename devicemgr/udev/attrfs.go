package udev

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// folder is what [os.DirFS] gives.
type folder interface {
	fs.ReadDirFS
	fs.ReadLinkFS
	fs.StatFS
}

// attrFS is a folder of many tiny files. Each in sysfs claims to be a page long and can be
// polled, so [os.ReadFile] spends two thirds of its time on a buffer and on the poller.
type attrFS struct {
	folder
	dir string
}

func hostSysfs() fs.FS { return newAttrFS("/sys") }

func newAttrFS(dir string) attrFS {
	files, _ := os.DirFS(dir).(folder) // its documentation says so
	return attrFS{files, dir}
}

// ReadFile implements [fs.ReadFileFS].
func (a attrFS) ReadFile(name string) (data []byte, _ error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	fd, err := 0, error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		fd, err = unix.Open(a.dir+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	defer unix.Close(fd)
	var buffer [512]byte
	for {
		switch n, err := unix.Read(fd, buffer[:]); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return nil, &fs.PathError{Op: "read", Path: name, Err: err}
		case n == 0:
			return data, nil
		default:
			data = append(data, buffer[:n]...)
		}
	}
}
