// Package sbatch knows sbatch's options: which of them a task may pass on, and how
// a script gives them in #SBATCH lines.
package sbatch

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// MaxValue is the longest value of an option, in bytes.
const MaxValue = 1000

// kind is the form of an option's value.
type kind int

const (
	// none is for a switch, and optional for one that may have a word, as in --exclusive=user.
	none kind = iota
	optional
	number
	// text is a name, a list or an expression. It has no space, and cannot name a file.
	text
)

// passed are the options that go to sbatch as they are. None of them changes whose job
// it is, how many jobs there are, where the output goes, or how Hotbay finds the job.
var passed = map[string]kind{
	"constraint": text, "prefer": text, "qos": text, "reservation": text, "licenses": text, "wckey": text,
	"nodelist": text, "exclude": text, "switches": text, "distribution": text, "contiguous": none, "spread-job": none,
	"exclusive": optional, "oversubscribe": none, "overcommit": none, "hint": text,
	"ntasks": number, "ntasks-per-node": number, "ntasks-per-socket": number, "ntasks-per-core": number, "ntasks-per-gpu": number,
	"sockets-per-node": number, "cores-per-socket": number, "threads-per-core": number, "mincpus": number,
	"gpus": text, "gpus-per-node": text, "gpus-per-socket": text, "gpus-per-task": text, "gpu-bind": text, "gres-flags": text,
	"cpus-per-gpu": number, "mem-per-cpu": text, "mem-per-gpu": text, "tmp": text,
	"time-min": text, "signal": text, "mail-type": text, "mail-user": text,
}

// own are the options that Hotbay sets or relies on.
var own = strings.Fields("job-name comment output error input open-mode chdir hold requeue uid gid array wrap wait parsable test-only export clusters")

// IsIgnored reports whether a script may have that option, although Hotbay sets it. Such
// an option names the job or its output, or asks for the default, and does not change what runs.
func IsIgnored(name, value string) bool {
	return slices.Contains([]string{"job-name", "comment", "output", "error", "open-mode"}, name) || name == "export" && strings.EqualFold(value, "ALL")
}

// IgnoredNote tells a user of the ignored options with those names.
func IgnoredNote(names []string) string {
	return "#SBATCH lines have no effect for what Hotbay sets: --" + strings.Join(names, ", --")
}

var syntaxes = sync.OnceValue(func() map[kind]*regexp.Regexp {
	return map[kind]*regexp.Regexp{
		none: regexp.MustCompile(`^$`), optional: regexp.MustCompile(`^[a-z]*$`), number: regexp.MustCompile(`^[1-9]\d{0,8}$`),
		text: regexp.MustCompile(`^[\w\[(*][\w.,:=@+*&|()\[\]-]*$`),
	}
})

// Names lists the options that may be passed on.
func Names() []string { return slices.Sorted(maps.Keys(passed)) }

// Check says why an option, by its long name, cannot be passed on with that value.
func Check(name, value string) error {
	kind, known := passed[name]
	switch {
	case slices.Contains(own, name):
		return fmt.Errorf("--%s is for Hotbay to set", name)
	case !known:
		return fmt.Errorf("%.80q is not an option that Hotbay passes on", "--"+name)
	case len(value) > MaxValue:
		return fmt.Errorf("--%s has %d bytes, and the limit is %d", name, len(value), MaxValue)
	case value == "" && kind > optional:
		return errors.New("--" + name + " needs a value")
	case !syntaxes()[kind].MatchString(value):
		return fmt.Errorf("--%s cannot be %.80q", name, value)
	default:
		return nil
	}
}

// Args writes options for a command line, each as one word.
func Args(options map[string]string) (args []string) {
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if value := options[name]; value == "" {
			args = append(args, "--"+name)
		} else {
			args = append(args, "--"+name+"="+value)
		}
	}
	return args
}

// Rivals lists the options that set the same thing as name, which is among them.
func Rivals(name string) []string {
	for _, group := range [][]string{{"mem", "mem-per-cpu", "mem-per-gpu"}, {"cpus-per-task", "cpus-per-gpu"}, {"exclusive", "oversubscribe"}} {
		if slices.Contains(group, name) {
			return group
		}
	}
	return []string{name}
}
