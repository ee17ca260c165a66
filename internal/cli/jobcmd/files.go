package jobcmd

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/archive"
)

// fileFlags are --put, --get and --here.
type fileFlags struct {
	put, get []string
	here     bool
}

func (f *fileFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.put, "put", nil, "send this file or folder to the job's folder, under the same `path` if that is below the current one; may be repeated")
	cmd.Flags().StringArrayVar(&f.get, "get", nil, "bring back what matches this `pattern`, such as 'logs/*' or '**/*.xml', also after a failure; may be repeated")
	cmd.Flags().BoolVar(&f.here, "here", false, "send the current folder, less what .gitignore names, and bring back what is new or changed")
}

func (f *fileFlags) given() bool      { return len(f.put) > 0 || f.bringsBack() }
func (f *fileFlags) bringsBack() bool { return len(f.get) > 0 || f.here }

// jobFiles is what a job takes along, and what it is to bring back.
type jobFiles struct {
	fileFlags
	sent   fileSet
	wanted archive.Selection
	// spared are here already, and were not sent.
	spared []archive.Path
	// into, if set, is a folder that is only for this job's files.
	into string
}

// gather lists the files, and reads none of them yet.
func (f *fileFlags) gather(request jobs.Request) (*jobFiles, error) {
	c := &jobFiles{fileFlags: *f}
	for _, text := range f.get {
		pattern := archive.Path(path.Clean(filepath.ToSlash(text)))
		if pattern == "." && text != "" {
			pattern = "*"
		}
		c.wanted.Patterns = append(c.wanted.Patterns, pattern)
	}
	if err := c.wanted.Check(); err != nil {
		return nil, fmt.Errorf("--get: %w", err)
	}
	if f.here {
		if err := c.sent.addHere(); err != nil {
			return nil, fmt.Errorf("--here: %w", err)
		}
	}
	for _, file := range f.put {
		if err := c.sent.addTree(file, nameInJob(file)); err != nil {
			return nil, fmt.Errorf("--put: %w", err)
		}
	}
	return c, c.addCommand(request)
}

func nameInJob(file string) archive.Path {
	if filepath.IsLocal(file) {
		return archive.Path(filepath.ToSlash(filepath.Clean(file)))
	}
	return lastName(file)
}

// addCommand adds a command such as ./test.sh, if there is such a file here and the job starts in its own folder.
func (c *jobFiles) addCommand(request jobs.Request) error {
	command := request.Command[0]
	info, err := os.Stat(command)
	if !strings.HasPrefix(command, "./") || !filepath.IsLocal(command) || err != nil || !info.Mode().IsRegular() ||
		request.Slurm != nil || path.IsAbs(request.Dir) || c.sent.isBlocked(nameInJob(command)) {
		return nil
	}
	return c.sent.addTree(command, nameInJob(command))
}

// upload returns "" if there is nothing to send. A command that nobody has asked to have
// sent stays here where it cannot be sent, since an image may have it.
func (c *jobFiles) upload(cmd *cobra.Command, client *jobs.Client, request jobs.Request) (jobs.Sum, error) {
	if len(c.sent.items) == 0 || !c.given() && request.Image != "" && !anyHasStreams(cmd.Context(), client) {
		return "", nil
	}
	progress := startProgress()
	defer progress.clear()
	id, err := client.Upload(cmd.Context(), c.sent.items, progress.meter)
	switch status := jobs.StatusOf(err); {
	case cmd.Context().Err() != nil:
		return "", cmd.Context().Err()
	case !c.given() && (status == http.StatusNotFound || status == http.StatusNotImplemented):
		return "", nil
	case status == http.StatusNotFound:
		return "", errOldScheduler
	default:
		return id, err
	}
}

func anyHasStreams(ctx context.Context, client *jobs.Client) bool {
	cluster, _ := client.Cluster(ctx) // the submission will say what is wrong
	return slices.ContainsFunc(cluster.Agents, func(a jobs.Agent) bool { return slices.Contains(a.Features, api.FeatureStreams) })
}

// bringBack gets the files of a job that has ended, if its command has run.
func (c *jobFiles) bringBack(ctx context.Context, l link, job jobs.Job) error {
	if !c.bringsBack() || job.Last().Started.IsZero() {
		return nil
	}
	selection, written := c.wanted, map[archive.Path]archive.Path{}
	if c.here {
		selection = c.changes()
	}
	if err := os.MkdirAll(cmp.Or(c.into, "."), 0o777); err != nil {
		return err
	}
	_, err := l.get(ctx, selection, cmp.Or(c.into, "."), func(name archive.Path) archive.Path {
		if _, again := written[name]; !again {
			written[name] = c.placeFor(l, name)
		}
		return written[name]
	})
	if ctx.Err() != nil && err != nil {
		return fmt.Errorf("interrupted: hotbay cp can get the rest of the files of job %d", l.id)
	} else if err != nil {
		return printable(fmt.Errorf("cannot get all the files of job %d: %w", l.id, err))
	}
	if len(c.spared) > 0 {
		cmdutil.Remark(l.cmd, fmt.Sprintf("%d of the job's files were not brought back, since --here does not replace what it has not sent, such as %s: name those with --get, or use hotbay cp",
			len(c.spared), c.spared[0]))
	}
	for _, pattern := range c.wanted.Patterns {
		if !c.here && !matchesAny(pattern, written) {
			cmdutil.Remark(l.cmd, fmt.Sprintf("job %d has no file that matches %s", l.id, pattern))
		}
	}
	return nil
}

func matchesAny(pattern archive.Path, names map[archive.Path]archive.Path) bool {
	selection := archive.Selection{Patterns: []archive.Path{pattern}}
	for name := range names {
		if selection.Has(name) {
			return true
		}
	}
	return false
}

// changes selects all that was not sent as it is. It never takes .git, where a job could
// put a hook, nor the job's output, unless --get names that.
func (c *jobFiles) changes() archive.Selection {
	git := []archive.Path{"**/.git", "**/.git[. ]*", "**/git~[0-9]*"} // Windows has several names for it
	selection := archive.Selection{Patterns: []archive.Path{"*"}, Except: git}
	for _, output := range []archive.Path{"stdout", "stderr"} {
		if _, sent := c.sent.byName[output]; !sent && !c.wanted.Has(output) {
			selection.Except = append(selection.Except, output)
		}
	}
	for _, item := range c.sent.items {
		selection.Unchanged = append(selection.Unchanged, item.Fingerprint())
	}
	slices.Sort(selection.Unchanged)
	return selection
}

// placeFor keeps --here from overwriting what the user has edited while the job ran, or
// what the job has never seen.
func (c *jobFiles) placeFor(l link, name archive.Path) archive.Path {
	local, err := archive.Local(filepath.FromSlash(string(name)), name)
	switch sent, wasSent := c.sent.byName[name]; {
	case !c.here || c.into != "" || err != nil || local.Entry == sent || !wasSent && c.wanted.Has(name):
		return name
	case !wasSent:
		c.spared = append(c.spared, name)
		return ""
	}
	aside := archive.Path(fmt.Sprintf("%s.job-%d", name, l.id))
	cmdutil.Remark(l.cmd, fmt.Sprintf("%s has changed here too, so the job's is in %s", name, aside))
	return aside
}

// explainFailure points at a script here that the job could not run, or did not have.
func (c *jobFiles) explainFailure(job jobs.Job) string {
	command := job.Command[0]
	notStarted := job.Cause == api.CauseInvalidCommand
	switch {
	case job.State != jobs.Failed:
		return ""
	case job.Slurm != nil:
		if job.Dir == "" && strings.HasPrefix(command, "./") && c.isLeftHere(command) {
			return command + " is a file here, but no file is sent to Slurm: on a shared disk, add --chdir ."
		}
	case notStarted && c.isLeftHere(command):
		return command + " is a file here, but a command is sent along only if it starts with ./ and is below this folder"
	case notStarted && c.sent.isBlocked(nameInJob(command)) && lacksExecuteBit(command):
		return command + " is not executable: run chmod +x " + cmdutil.ShellQuote(command)
	case job.Cause == api.CauseExited && job.Dir == "" && job.Image == "" && len(job.Command) > 1 && !c.sent.isBlocked(nameInJob(command)):
		if script := job.Command[1]; filepath.IsLocal(script) && c.isLeftHere(script) { // as in: python3 train.py
			return script + " is a file here, but was not sent: add --put " + cmdutil.ShellQuote(script)
		}
	}
	return ""
}

// isLeftHere is true of a relative path to a file that was not sent.
func (c *jobFiles) isLeftHere(file string) bool {
	info, err := os.Stat(file)
	return err == nil && info.Mode().IsRegular() && !filepath.IsAbs(file) && !c.sent.isBlocked(nameInJob(file))
}

func lacksExecuteBit(file string) bool {
	info, err := os.Stat(file)
	return err == nil && info.Mode()&0o100 == 0 && runtime.GOOS != "windows"
}
