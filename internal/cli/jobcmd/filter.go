package jobcmd

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/jobs"
)

var errJobsAndFilter = errors.New("give either jobs, or flags that choose them")

// filterFlags returns a function that builds the filter, once flags are parsed.
func filterFlags(cmd *cobra.Command) func() (jobs.Filter, error) {
	var f jobs.Filter
	flags := cmd.Flags()
	flags.StringVar(&f.User, "user", "", "only the jobs of this `user`")
	flags.StringVar(&f.Project, "project", "", "only those of this `project`")
	flags.StringVar(&f.Name, "name", "", "only those of this `name`, which may end in *")
	states := flags.StringSlice("state", nil, "only those in one of these `states`: waiting, starting, running, finished, failed, killed")
	array := flags.String("array", "", "only the points of this `array`")
	return func() (_ jobs.Filter, err error) {
		for _, state := range *states {
			f.States = append(f.States, jobs.State(state))
		}
		if flags.Changed("array") {
			if f.Array, err = jobs.ParseID(*array); err != nil || f.Array == 0 {
				return f, fmt.Errorf("--array: expected the id of an array, got %.40q", *array)
			}
		}
		return f, f.Check()
	}
}
