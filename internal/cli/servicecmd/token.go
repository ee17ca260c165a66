package servicecmd

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

// Token is "hotbay token".
func Token() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token [USER]",
		Short: "Make a token with which a user reaches this scheduler from elsewhere",
		Long: `Token prints a new token for a user of this host, by default the one who has called sudo.
It is shown only once, and replaces that user's token of the same name.`,
		Example: `  sudo hotbay token alice
  sudo hotbay token builder --name ci
  sudo hotbay token alice --revoke`,
		Args: cobra.MaximumNArgs(1),
	}
	socket := cmd.Flags().String("socket", "", "`path` of the scheduler's socket (default $"+cmdutil.SocketVariable+", else "+jobs.DefaultSocket+")")
	name := cmd.Flags().String("name", "default", "the token's `name`, so that a user can have several")
	revoke := cmd.Flags().Bool("revoke", false, "revoke the token, and make none")
	list := cmd.Flags().Bool("list", false, "list every user's tokens, and make none")
	cmd.MarkFlagsMutuallyExclusive("revoke", "list")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := cmdutil.LocalLogin(*socket).Client()
		switch {
		case err != nil:
			return err
		case *list:
			return listTokens(cmd, client)
		case *revoke:
			return client.RevokeToken(cmd.Context(), tokenUser(args), *name)
		}
		token, err := client.IssueToken(cmd.Context(), tokenUser(args), *name)
		if err != nil {
			return err
		}
		if token.URL == "" {
			cmdutil.Remark(cmd, "the scheduler has no --listen, so this token of "+token.User+" is of no use yet")
		} else {
			cmdutil.Remark(cmd, fmt.Sprintf("give this token to %s, who then runs: hotbay login %s", token.User, strings.TrimPrefix(token.URL, "https://")))
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), token.Secret)
		return err
	}
	return cmd
}

func tokenUser(args []string) string {
	if len(args) > 0 {
		return args[0]
	}
	me, _ := user.Current() // the scheduler refuses an empty name
	return cmp.Or(os.Getenv("SUDO_USER"), cmp.Or(me, new(user.User)).Username)
}

func listTokens(cmd *cobra.Command, client *jobs.Client) error {
	tokens, err := client.Tokens(cmd.Context())
	if err != nil {
		return err
	}
	rows := [][]string{{"USER", "NAME", "ISSUED"}}
	for _, t := range tokens {
		rows = append(rows, []string{t.User, t.Name, t.Issued.Local().Format(time.DateTime)})
	}
	return show.Table(cmd.OutOrStdout(), rows)
}
