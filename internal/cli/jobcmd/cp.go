package jobcmd

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/archive"
	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/internal/show"
	"github.com/hotbay/hotbay/internal/streamproto"
)

// Copy is "hotbay cp".
func Copy() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cp JOB:PATH... DIR | PATH... JOB:DIR",
		Short: "Copy files out of one of your jobs, or into it",
		Long: `Cp copies files and folders into a folder, which it makes if need be. A relative path
in a job starts from the job's folder, and its last part may be a glob.

Files can be copied out of a job that has ended, for as long as its agent keeps the folder.`,
		Example: `  hotbay cp 42:results .
  hotbay cp '42:logs/*.txt' logs
  hotbay cp fw.bin tools 42:`,
	}
	connect := cmdutil.ClientFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) < 2 {
			return errors.New("give what to copy and where to, as in: hotbay cp 42:results out")
		}
		sources, target := args[:len(args)-1], args[len(args)-1]
		if slices.ContainsFunc(sources, func(source string) bool { return isInJob(source) == isInJob(target) }) {
			return errors.New("copy either from JOB:PATH to a folder here, or from here to JOB:DIR")
		} else if isInJob(target) {
			return printable(copyIn(cmd, connect, sources, target))
		}
		var failures error
		for _, source := range sources {
			failures = errors.Join(failures, printable(copyOut(cmd, connect, source, target)))
		}
		return failures
	}
	return cmd
}

// printable keeps an error's text, which a job may have written, from acting on the terminal.
func printable(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(show.Text(err.Error()))
}

func isInJob(arg string) bool {
	job, _, found := strings.Cut(arg, ":")
	_, err := jobs.ParseID(job)
	return found && err == nil
}

func copyIn(cmd *cobra.Command, connect cmdutil.Connector, sources []string, target string) error {
	var files fileSet
	for _, source := range sources {
		if err := files.addTree(source, lastName(source)); err != nil {
			return err
		}
	}
	job, dir, _ := strings.Cut(target, ":")
	l, _, err := linkTo(cmd, connect, job)
	if err != nil {
		return err
	}
	stream, err := l.open(cmd.Context(), api.StreamPut)
	if err != nil {
		return err
	}
	progress := startProgress()
	defer progress.clear()
	return streamproto.Put(stream, archive.Path(dir), archive.Listed(files.items), progress.of("sending"))
}

// lastName is "." for what ends in a dot, which stands for all that is in that folder.
func lastName(file string) archive.Path {
	if name := archive.Path(filepath.ToSlash(filepath.Base(file))); name.IsLocal() {
		return name
	}
	return "."
}

func copyOut(cmd *cobra.Command, connect cmdutil.Connector, source, target string) error {
	job, file, _ := strings.Cut(source, ":")
	l, _, err := linkTo(cmd, connect, job)
	if err != nil {
		return err
	}
	dir, pattern := path.Split(strings.TrimRight(file, "/"))
	if pattern == "" || pattern == "." || pattern == ".." {
		dir, pattern = file, "*"
	}
	if err := os.MkdirAll(target, 0o777); err != nil {
		return err
	}
	got, err := l.get(cmd.Context(), archive.Selection{Dir: archive.Path(dir), Patterns: []archive.Path{archive.Path(pattern)}}, target, nil)
	if err != nil && strings.ContainsAny(dir, "*?[{") {
		return fmt.Errorf("%w; only the last part of a path may be a glob", err)
	} else if err == nil && got == 0 {
		return fmt.Errorf("job %d has no %s", l.id, file)
	}
	return err
}

const (
	// getTimeout is how long a get waits for a stream after a loss, and maxLosses how often.
	getTimeout = time.Minute
	maxLosses  = 10
)

// get returns how many entries it has brought into a folder. It starts afresh after a
// loss, and waits its turn if the agent is busy. place may be nil.
func (l link) get(ctx context.Context, selection archive.Selection, into string, place func(archive.Path) archive.Path) (int, error) {
	root, err := os.OpenRoot(into)
	if err != nil {
		return 0, err
	}
	defer root.Close()
	progress := startProgress()
	defer progress.clear()
	for lost, losses := time.Now(), 0; ; {
		extractor := &archive.Extractor{Root: root, Place: place}
		stream, err := l.open(ctx, api.StreamGet)
		again := err != nil && mayPass(err)
		if err == nil {
			err = streamproto.Get(stream, selection, extractor, progress.of("getting"))
			losses++
			again = errors.Is(err, streamproto.ErrBroken) && losses < maxLosses
		}
		if stream != nil || jobs.StatusOf(err) == http.StatusTooManyRequests {
			lost = time.Now()
		}
		if !again || time.Since(lost) > getTimeout || !wake.Sleep(ctx, cmdutil.PollInterval) {
			return extractor.Total.Entries, err
		}
	}
}
