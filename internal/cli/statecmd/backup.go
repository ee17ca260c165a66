// Package statecmd has the verbs that look after a scheduler's queue.db, on its host.
package statecmd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/flock"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
	"github.com/hotbay/hotbay/internal/scheduler/store"
)

// Backup is "hotbay backup".
func Backup() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the queue of this host's scheduler, while it runs",
		Long: `Backup writes the jobs and the usage to a file, for hotbay restore. It replaces the file
only once the copy has been checked. The file has every job's command and environment.`,
		Example: `  sudo hotbay backup /var/backups/hotbay-queue.db`,
		Args:    cobra.ExactArgs(1),
	}
	socket := cmd.Flags().String("socket", "", "`path` of the scheduler's socket (default $"+cmdutil.SocketVariable+", else "+jobs.DefaultSocket+")")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := args[0]
		client, err := cmdutil.LocalLogin(*socket).Client()
		if err != nil {
			return err
		} else if err := checkTarget(path); err != nil {
			return err
		}
		draft, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
		if err != nil {
			return fmt.Errorf("write %s: %w", path, err)
		}
		defer draft.Cleanup() //nolint:errcheck // a draft that is left does no harm
		if err := client.Backup(cmd.Context(), draft); err != nil {
			return err
		}
		count, err := store.CheckBackup(draft.File)
		if err != nil {
			return fmt.Errorf("check the copy: %w", err)
		} else if err := draft.CloseAtomicallyReplace(); err != nil {
			return err
		} else if err := plainfile.SyncDir(filepath.Dir(path)); err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s has %s.\n", path, counted(count, "job"))
		return err
	}
	return cmd
}

// checkTarget refuses what a backup must not replace: a device, a folder, or a queue that is in use.
func checkTarget(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil // it is new, or writing it will say why not
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file: give the name of a file for the backup", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if errors.Is(flock.Try(file, flock.Shared), flock.ErrLocked) {
		return fmt.Errorf("%s is in use: give another file for the backup", path)
	}
	return nil
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
