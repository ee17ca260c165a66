package clustercmd

import (
	"encoding/csv"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

// Usage is "hotbay usage".
func Usage() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Show the device-hours and CPU-hours that jobs have held",
		Long: `Usage adds up the devices and CPUs that jobs have held, those that still run included.
The sums outlive the jobs. Days are those of UTC.`,
		Example: `  hotbay usage
  hotbay usage --by day,class --user alice
  hotbay usage --by month,project --from 2026-01-01 --to 2026-12-31 --csv`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	by := flags.StringSlice("by", nil, "split by these `names`, with commas: user, project, class, and day or month (default user,project,class)")
	parameters := map[string]*string{
		"from":    flags.String("from", "", "the first `day`, such as 2026-12-01 (default: 30 days in all)"),
		"to":      flags.String("to", "", "the last `day` (default: today)"),
		"user":    flags.String("user", "", "count only the jobs of the user with this `name`"),
		"project": flags.String("project", "", "count only the jobs of the project with this `name`"),
		"class":   flags.String("class", "", "count only the devices of the class with this `name`"),
	}
	asJSON := flags.Bool("json", false, "print JSON")
	asCSV := flags.Bool("csv", false, "print CSV, for a spreadsheet")
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	connect := cmdutil.ClientFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		values := url.Values{"by": {strings.Join(*by, ",")}}
		for name, value := range parameters {
			values.Set(name, *value)
		}
		query, err := jobs.ParseUsageQuery(values)
		if err != nil {
			return fmt.Errorf("--%w", err)
		}
		client, err := connect()
		if err != nil {
			return err
		}
		usage, err := client.Usage(cmd.Context(), query)
		if err != nil {
			return err
		}
		if usage.KeptFrom != 0 {
			cmdutil.Remark(cmd, "the scheduler has forgotten the usage before "+usage.KeptFrom.String())
		}
		switch {
		case *asJSON:
			return cmdutil.PrintJSON(cmd, usage)
		case *asCSV:
			return writeUsageCSV(cmd.OutOrStdout(), usage)
		default:
			return printUsage(cmd, usage)
		}
	}
	return cmd
}

func printUsage(cmd *cobra.Command, usage jobs.Usage) error {
	if len(usage.Rows) == 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "No such job has run from %s to %s, in UTC.\n", usage.From, usage.To)
		return nil
	}
	var heading []string
	for _, by := range usage.By {
		heading = append(heading, strings.ToUpper(string(by)))
	}
	table := [][]string{append(heading, "DEVICE-HOURS", "CPU-HOURS")}
	var deviceHours, cpuHours float64
	for _, row := range usage.Rows {
		var names []string
		for _, by := range usage.By {
			names = append(names, row.Name(by))
		}
		table = append(table, append(names, hours(row.DeviceHours), hours(row.CPUHours)))
		deviceHours += row.DeviceHours
		cpuHours += row.CPUHours
	}
	err := show.Table(cmd.OutOrStdout(), table)
	fmt.Fprintf(cmd.ErrOrStderr(), "In all %s device-hours and %s CPU-hours, from %s to %s in UTC.\n", hours(deviceHours), hours(cpuHours), usage.From, usage.To)
	return err
}

// hours does not round a short job down to nothing.
func hours(n float64) string {
	if n > 0 && n < 0.005 {
		return "<0.01"
	}
	return strconv.FormatFloat(n, 'f', 2, 64)
}

func writeUsageCSV(w io.Writer, usage jobs.Usage) error {
	var heading []string
	for _, by := range usage.By {
		heading = append(heading, string(by))
	}
	table := [][]string{append(heading, "device_hours", "cpu_hours")}
	for _, row := range usage.Rows {
		var cells []string
		for _, by := range usage.By {
			if by == jobs.ByDay || by == jobs.ByMonth {
				cells = append(cells, row.Period)
			} else {
				cells = append(cells, spreadsheetText(row.Name(by)))
			}
		}
		table = append(table, append(cells, strconv.FormatFloat(row.DeviceHours, 'f', 6, 64), strconv.FormatFloat(row.CPUHours, 'f', 6, 64)))
	}
	return csv.NewWriter(w).WriteAll(table)
}

// spreadsheetText puts an apostrophe before a name that a spreadsheet would take for a
// formula, a number, a date or a truth value.
func spreadsheetText(name string) string {
	first, _ := utf8.DecodeRuneInString(name)
	if name == "" || unicode.IsLetter(first) && !valueWord().MatchString(name) {
		return name
	}
	return "'" + name
}

var valueWord = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^(true|false|(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)[-./ ]?\d[-./ \d]*)$`)
})
