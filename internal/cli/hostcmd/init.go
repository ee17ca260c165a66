package hostcmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/udev"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/show"
)

const initPrompt = `Plug your card in now. If it is in already, pull it and plug it in again.
A board with a bootloader: plug it in first, start init, and then send it into the bootloader.
Nothing happens? Then it has no device node, or no event arrives: try hotbay doctor.
`

// Init is "hotbay init".
func Init() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [CLASS]",
		Short: "Watch a card being plugged in, and write a class for it",
		Long: `Init waits for a card to be plugged in, shows a rule that finds cards of that make
and model, and asks whether to add it to the config. CLASS is the name by which
jobs will ask for one, and defaults to card. The rest of the config stays as it is.

For a hub, or a board that comes back as another device, it first offers a kit: a class
that goes by USB port.`,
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
		if isReadOnly(filepath.Dir(live.Path())) {
			cmdutil.Remark(cmd, "you cannot write "+live.Path()+", so init will only show the class: run it with sudo to add it")
		}
		source, err := chooseClass(cmd, name, live.Current().Chain.Classes)
		if err != nil {
			return err
		} else if err := live.AddClass(name, source); err != nil {
			return fmt.Errorf("cannot write %s: %w\nPut this under classes: in it yourself:\n  %s:\n    %s", live.Path(), err, name, strings.Join(config.Lines(source), "\n    "))
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Added class %s to %s. Next: hotbay doctor\n", name, live.Path())
		return nil
	}
	return cmd
}

// isReadOnly is true if the user can neither write in the folder nor make it.
func isReadOnly(dir string) bool {
	err := unix.Access(dir, unix.W_OK)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		return isReadOnly(parent)
	}
	return errors.Is(err, fs.ErrPermission)
}

// offer is a source for the new class, and the words that introduce it.
type offer struct {
	source devicemgr.Source
	intro  string
}

func offersFor(arrival udev.Arrival, name string) (offers []offer) {
	for _, kit := range arrival.Kits {
		kit.Name = name
		offers = append(offers, offer{kit.Kits, "This looks like a kit: " + kit.Why + ".\nA kit is all that is on a port, whatever enumerates there. Add the ports of others like it later:"})
	}
	for _, class := range arrival.Classes {
		class.Name = name
		offers = append(offers, offer{class, "A card has arrived. This rule finds its kind:"})
	}
	return offers
}

// chooseClass goes on until the user takes one, since other devices may arrive too.
func chooseClass(cmd *cobra.Command, name string, existing map[string]devicemgr.Class) (devicemgr.Source, error) {
	ctx := cmd.Context()
	out := cmd.OutOrStdout()
	answers := bufio.NewReader(cmd.InOrStdin())
	for {
		arrival, err := udev.Await(ctx, func() { fmt.Fprint(out, initPrompt) })
		if err != nil {
			return nil, err
		}
		for _, o := range offersFor(arrival, name) {
			fmt.Fprintf(out, "\n%s\n\n  %s\n\n", o.intro, strings.Join(config.Lines(o.source), "\n  "))
			if err := showDevices(ctx, out, o.source); err != nil {
				return nil, err
			}
			choices := "[Y/n]"
			twin := classWith(o.source, existing)
			if twin != "" {
				choices = "[y/N]"
				fmt.Fprintf(out, "Warning: the class %s has this rule already, so jobs can ask for these devices by that name.\n", twin)
			}
			fmt.Fprintf(out, "Add it as class %s? %s ", name, choices)
			yes, err := confirm(ctx, answers, twin == "")
			fmt.Fprintln(out)
			if yes || err != nil {
				return o.source, err
			}
		}
	}
}

// classWith returns the name of a class that has the same rule or the same port, or "".
func classWith(source devicemgr.Source, existing map[string]devicemgr.Class) string {
	kit, isKit := source.(udev.Kits)
	for _, name := range slices.Sorted(maps.Keys(existing)) {
		other, _ := existing[name].Source.(udev.Kits)
		if isKit && slices.Contains(other.Ports, kit.Ports[0]) || slices.Equal(config.Lines(existing[name].Source), config.Lines(source)) {
			return name
		}
	}
	return ""
}

// showDevices lists all that the source finds, so that a rule which is too wide is seen to be.
func showDevices(ctx context.Context, w io.Writer, source devicemgr.Source) error {
	found, err := source.Scan(ctx)
	if err != nil {
		return err
	}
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

func confirm(ctx context.Context, answers *bufio.Reader, byDefault bool) (bool, error) {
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
		return text == "" && byDefault || text == "y" || text == "yes", nil
	}
}
