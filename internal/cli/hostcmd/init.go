package hostcmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/udev"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/show"
)

const initPrompt = `Plug your card in now. If it is in already, pull it and plug it in again.
Nothing happens? Then it has no device node, or no event arrives: try hotbay doctor.
`

// Init is "hotbay init".
func Init() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [CLASS]",
		Short: "Watch a card being plugged in, and write a class for it",
		Long: `Init waits for a card to be plugged in, shows a rule that finds cards of that make
and model, and asks whether to add it to the config. CLASS is the name by which
jobs will ask for one, and defaults to card. The rest of the config stays as it is.`,
		Args: cobra.MaximumNArgs(1),
	}
	configPath := cmdutil.ConfigFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		syscall.Umask(0o022) // anyone may read the config
		name := append(args, "card")[0]
		live, err := config.OpenOrEmpty(*configPath)
		if err != nil {
			return err
		} else if !api.ValidID(name) {
			return fmt.Errorf("%.80q cannot name a class: use only A-Za-z0-9._-", name)
		} else if _, taken := live.Current().Chain.Classes[name]; taken {
			return fmt.Errorf("%s has a class %s already: name another, as in hotbay init dongle", live.Path(), name)
		}
		class, err := chooseClass(cmd, name)
		if err != nil {
			return err
		} else if err := live.AddClass(class); err != nil {
			return fmt.Errorf("cannot write %s: %w\nPut this under classes: in it yourself:\n  %s:\n    %s", live.Path(), err, name, config.Rule(class))
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Added class %s to %s. Next: hotbay doctor\n", name, live.Path())
		return nil
	}
	return cmd
}

// chooseClass goes on until the user takes one, since other devices may arrive too.
func chooseClass(cmd *cobra.Command, name string) (udev.Class, error) {
	ctx := cmd.Context()
	out := cmd.OutOrStdout()
	answers := bufio.NewReader(cmd.InOrStdin())
	for {
		classes, err := udev.Suggest(ctx, func() { fmt.Fprint(out, initPrompt) })
		if err != nil {
			return udev.Class{}, err
		}
		for _, class := range classes {
			class.Name = name
			if err := showClass(ctx, out, class); err != nil {
				return class, err
			}
			fmt.Fprintf(out, "Add it as class %s? [Y/n] ", name)
			yes, err := confirm(ctx, answers)
			fmt.Fprintln(out)
			if yes || err != nil {
				return class, err
			}
		}
	}
}

// showClass lists all that the class finds, so that a rule which is too wide is seen to be.
func showClass(ctx context.Context, w io.Writer, class udev.Class) error {
	found, err := class.Scan(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "\nA card has arrived. This rule finds its kind:\n\n  %s\n\n", config.Rule(class))
	rows := [][]string{{"ID", "NODES", "ATTRIBUTES"}}
	for _, d := range found.Devices {
		var paths []string
		for _, node := range d.Nodes {
			paths = append(paths, node.Path)
		}
		rows = append(rows, []string{d.ID, strings.Join(paths, ","), show.Pairs(d.Attributes)})
	}
	defer fmt.Fprintln(w)
	return show.Table(w, rows)
}

func confirm(ctx context.Context, answers *bufio.Reader) (bool, error) {
	line := make(chan string, 1)
	go func() {
		text, _ := answers.ReadString('\n') // at the end it is empty
		line <- text
	}()
	select {
	case <-ctx.Done():
		return false, ctx.Err()
	case text := <-line:
		if text == "" {
			return false, errors.New("there was no answer, so nothing was written")
		}
		text = strings.ToLower(strings.TrimSpace(text))
		return text == "" || text == "y" || text == "yes", nil
	}
}
