package clustercmd

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

// Web is "hotbay web".
func Web() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "web",
		Short: "Print a link that logs you in to the web page",
		Long: `Web prints a link to the scheduler's web page. The link logs one browser in as you, and
must be opened within five minutes. That browser then has your permissions.`,
		Args: cobra.NoArgs,
	}
	connect := cmdutil.ClientFlag(cmd)
	logout := cmd.Flags().Bool("logout", false, "log yourself out of every browser, and print no link")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := connect()
		if err != nil {
			return err
		}
		if *logout {
			return explainNoWeb(client.WebLogout(cmd.Context()))
		}
		link, err := client.WebLink(cmd.Context())
		if err != nil {
			return explainNoWeb(err)
		}
		cmdutil.Remark(cmd, "this link logs one browser in as you, until "+link.Expires.Local().Format("15:04"))
		_, err = fmt.Fprintln(cmd.OutOrStdout(), show.Text(link.URL))
		return err
	}
	return cmd
}

func explainNoWeb(err error) error {
	if jobs.StatusOf(err) == http.StatusNotFound {
		return errors.New("the scheduler is too old to have a web page")
	}
	return err
}
