package jobcmd

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
)

// planFlags say when and how often a command runs, and how it is stopped.
type planFlags struct {
	array   string
	after   []string
	service bool
	grace   time.Duration
}

func (p *planFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&p.array, "array", "", "run it for each of these `indexes`, which it finds in $"+jobs.EnvArrayIndex+"; 1-200%10 runs ten at a time")
	flags.StringArrayVar(&p.after, "after", nil, "start once this `job` or array has succeeded, or as JOB:failure or JOB:either says; may be repeated")
	flags.BoolVar(&p.service, "service", false, "start it again, after a pause, whenever it fails or loses its device")
	cmdutil.DurationFlag(cmd, &p.grace, "grace", "the `duration` from SIGTERM to SIGKILL; SIGTERM then also comes that long before --time is up")
}

func (p *planFlags) apply(cmd *cobra.Command, r *jobs.Request) (err error) {
	r.Service, r.Grace = p.service, api.Duration(p.grace)
	if cmd.Flags().Changed("array") {
		if r.Array, err = jobs.ParseArray(p.array); err != nil {
			return fmt.Errorf("--array: %w", err)
		}
	}
	for _, list := range p.after {
		after, err := cmdutil.ParseEach(strings.Split(list, ","), jobs.ParseDependency)
		if err != nil {
			return fmt.Errorf("--after: %w", err)
		}
		r.After = append(r.After, after...)
	}
	return nil
}
