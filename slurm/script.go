package slurm

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/internal/leaf/sbatch"
)

// script has all of the task's own text, so none of it reaches sbatch's options.
func (j Job) script() string {
	script := emptyScript
	for _, name := range slices.Sorted(maps.Keys(j.Env)) {
		script += "export " + quote(name+"="+j.Env[name]) + "\n"
	}
	if j.Dir != "" {
		script += "cd " + quote(j.Dir) + " || exit 127\n"
	}
	if !j.directivesRead {
		script += directivesGuard(j.Command)
	}
	script += "exec"
	for _, word := range j.Command {
		script += " " + quote(word)
	}
	return script + "\n"
}

// quote also breaks up newlines: sbatch refuses CRLF, and may take any line that starts with # for options.
func quote(word string) string {
	return "'" + strings.NewReplacer("'", `'\''`, "\n", "''\n''").Replace(word) + "'"
}

// directivesGuard is for a command that this host could not read. It fails the job, on
// its node, if that turns out to be a script with #SBATCH lines.
func directivesGuard(command []string) string {
	file, inPath := sbatch.ScriptOf(command)
	word := quote(file)
	if inPath {
		word = `"$(command -v -- ` + word + `)"`
	}
	const firstDirective = `LC_ALL=C command -p sed -n -e '/^#SBATCH/{p;q;}' -e '/^[[:space:]]*[^#[:space:]]/q' <"$1"`
	const complaint = `hotbay: the #SBATCH lines of %s would be ignored: name it by a path that the head node can read\n`
	return "set -- " + word + "\n" +
		`if [ -f "$1" ] && [ -r "$1" ] && [ -n "$(` + firstDirective + `)" ]; then printf '` + complaint + `' "$1" >&2; exit 125; fi` + "\n"
}

// withDirectives returns the job with what its script's #SBATCH lines ask for. It reads the
// script with the user's rights alone. dir is where the job starts unless it has a Dir.
func (j Job) withDirectives(ctx context.Context, dir string, timeout time.Duration) (Job, error) {
	path, inPath := sbatch.ScriptOf(j.Command)
	if inPath {
		return j, nil
	}
	for _, folder := range []string{j.Dir, dir} {
		if folder != "" && !filepath.IsAbs(path) {
			path = folder + "/" + path
		}
	}
	merged := j
	done := make(chan error, 1)
	go func() {
		done <- j.User.withFileAccess(func() (err error) {
			file := openRegular(path)
			if file == nil {
				return nil // the job's nodes may have it
			}
			defer file.Close()
			merged.directivesRead = true
			if merged.SlurmJob, merged.ignored, err = j.WithScript(file); err != nil {
				return refused("%.200s: %v", path, err)
			}
			return nil
		})
	}()
	select {
	case err := <-done:
		return merged, err
	case <-time.After(timeout):
		return j, busy("%.200s does not answer", path)
	case <-ctx.Done():
		return j, context.Cause(ctx)
	}
}

// openRegular returns nil for all but a regular file that the thread can reach by its own path.
//
// The kernel must follow no link here. One such as /proc/PID/cwd jumps past folders that
// the user cannot enter, and this thread may use it for any process. So links are resolved
// as text. RESOLVE_NO_MAGICLINKS would need Linux 5.6.
func openRegular(path string) *os.File {
	path, err := filepath.EvalSymlinks(path)
	if err != nil || !filepath.IsAbs(path) {
		return nil
	}
	// To open a device may have effects.
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	fd, err := openWithoutLinks(path)
	if err != nil {
		return nil
	}
	var stat unix.Stat_t
	var mount unix.Statfs_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || unix.Fstatfs(fd, &mount) != nil || mount.Type == unix.PROC_SUPER_MAGIC {
		_ = unix.Close(fd)
		return nil
	}
	return os.NewFile(uintptr(fd), path)
}

// openWithoutLinks opens an absolute path for reading, and fails if any part of it is a link.
func openWithoutLinks(path string) (fd int, err error) {
	const folder, file = unix.O_PATH | unix.O_DIRECTORY, unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY
	if fd, err = unix.Open("/", folder|unix.O_CLOEXEC, 0); err != nil {
		return -1, err
	}
	parts := strings.Split(path[1:], "/")
	for i, part := range parts {
		flags := folder
		if i == len(parts)-1 {
			flags = file
		}
		parent := fd
		fd, err = unix.Openat(parent, part, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		_ = unix.Close(parent)
		if err != nil {
			return -1, err
		}
	}
	return fd, nil
}
