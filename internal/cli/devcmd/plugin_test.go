package devcmd

import (
	"io"
	"testing"

	"github.com/spf13/cobra"
)

func TestAMistypedCheckDoesNotPass(t *testing.T) {
	for _, args := range [][]string{{"plugin"}, {"plugin", "chek", "fpga.sh"}} {
		root := &cobra.Command{Use: "hotbay", SilenceErrors: true}
		root.AddCommand(Plugin())
		root.SetArgs(args)
		root.SetOut(io.Discard)
		if err := root.Execute(); (err != nil) != (len(args) > 1) {
			t.Errorf("%q: got %v", args, err)
		}
	}
}
