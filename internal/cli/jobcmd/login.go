package jobcmd

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/text"
)

// Login is "hotbay login".
func Login() *cobra.Command {
	return &cobra.Command{
		Use:   "login HOST:PORT",
		Short: "Store the address of a scheduler, and your token for it",
		Long: `Login checks a token with a scheduler, and stores both for your later commands. It takes
the token from $HOTBAY_TOKEN, or else asks for it. One from hotbay token also says which
certificate to trust.`,
		Example: `  hotbay login lab1:9850`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) != 1 {
				return errors.New("give the scheduler's address, as in: hotbay login lab1:9850")
			}
			login := cmdutil.Login{}.WithEnvironment()
			if login.Address, err = schedulerURL(args[0]); err != nil {
				return err
			} else if login.Token == "" {
				if login.Token, err = askForToken(cmd); err != nil {
					return err
				}
			}
			client, err := login.Client()
			if err == nil {
				_, err = client.Cluster(cmd.Context())
			}
			if jobs.StatusOf(err) == http.StatusUnauthorized {
				return fmt.Errorf("%s does not know that token: have one made there, with hotbay token", login.Address)
			} else if err != nil {
				return err
			} else if err := login.Store(); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Logged in to %s. The token is in %s.\n", login.Address, cmdutil.LoginPath())
			return err
		},
	}
}

// schedulerURL takes a bare address to mean TLS.
func schedulerURL(address string) (string, error) {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return "", fmt.Errorf("%.80q is not an address such as lab1:9850", address)
	}
	return strings.TrimSuffix(address, "/"), nil
}

// askForToken hides what is typed on a terminal.
func askForToken(cmd *cobra.Command) (string, error) {
	const longest = 4096
	typed := make(chan string, 1)
	if state, err := term.GetState(int(os.Stdin.Fd())); err == nil {
		fmt.Fprint(cmd.ErrOrStderr(), "Token: ")
		defer fmt.Fprintln(cmd.ErrOrStderr())
		defer term.Restore(int(os.Stdin.Fd()), state) //nolint:errcheck // the terminal may have hung up
		go func() {
			line, _ := term.ReadPassword(int(os.Stdin.Fd())) // it is then empty
			typed <- string(line)
		}()
	} else {
		go func() {
			line, _ := bufio.NewReader(text.NewReader(io.LimitReader(os.Stdin, longest))).ReadString('\n') // it need not end in one
			typed <- line
		}()
	}
	select {
	case <-cmd.Context().Done():
		return "", cmd.Context().Err()
	case line := <-typed:
		if token := strings.TrimSpace(line); token != "" {
			return token, nil
		}
		return "", errors.New("no token was given: have one made on the scheduler's host, with hotbay token")
	}
}

// Logout is "hotbay logout".
func Logout() *cobra.Command {
	return &cobra.Command{
		Use: "logout", Short: "Forget what hotbay login has stored", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if err := os.Remove(cmdutil.LoginPath()); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		},
	}
}
