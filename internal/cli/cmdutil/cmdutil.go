// Package cmdutil has what several of hotbay's verbs share: flags, connections, the
// view of this host, and the ways to print and to exit.
package cmdutil

import (
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/show"
)

// ExitStatus ends the program with a code of the verb's choosing. Err may be nil.
type ExitStatus struct {
	Code int
	Err  error
}

func (e ExitStatus) Error() string { return fmt.Sprintf("exit status %d: %v", e.Code, e.Err) }

// StopSignals are those that end a verb. Under nohup, SIGHUP does not.
func StopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	}
	return []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}
}

// PrintJSON prints a document on one line.
func PrintJSON(cmd *cobra.Command, document any) error {
	return json.NewEncoder(cmd.OutOrStdout()).Encode(document)
}

// Remark tells the user something, beside a job's own output.
func Remark(cmd *cobra.Command, text string) {
	fmt.Fprintln(cmd.ErrOrStderr(), "hotbay:", show.Text(text))
}

// ShellQuote makes s one word for a shell.
func ShellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
