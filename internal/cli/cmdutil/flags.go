package cmdutil

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/size"
)

// ConfigFlag adds --config.
func ConfigFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("config", "", "config `file` (default $HOTBAY_CONFIG, else /etc/hotbay/config.yaml)")
}

// ExecutorFlag returns a function that finds the executor, once flags are parsed.
func ExecutorFlag(cmd *cobra.Command) func() (string, error) {
	flag := cmd.Flags().String("executor", "", "the executor's `path` (default: hotbay-executor beside hotbay, else in $PATH)")
	return func() (string, error) {
		if *flag == "" {
			return FindExecutor()
		}
		path, err := exec.LookPath(*flag)
		if err != nil {
			return "", err
		}
		return filepath.Abs(path)
	}
}

// FindExecutor looks beside this program, and then in $PATH.
func FindExecutor() (string, error) {
	const name = "hotbay-executor"
	self, _ := os.Executable()
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is neither beside %s nor in $PATH: install it, or pass --executor", name, self)
}

// DurationFlag adds a flag that takes what a config does. What d holds now is the default.
func DurationFlag(cmd *cobra.Command, d *time.Duration, name, usage string) {
	cmd.Flags().Var((*durationValue)(d), name, usage)
}

// ParseDuration takes what a config and a spec do, such as 1m30s and 2secs.
func ParseDuration(text string) (time.Duration, error) {
	var d api.Duration
	err := d.UnmarshalText([]byte(text))
	return time.Duration(d), err
}

type durationValue time.Duration

func (d *durationValue) Type() string { return "duration" }

func (d *durationValue) Set(text string) error {
	parsed, err := ParseDuration(text)
	*d = durationValue(parsed)
	return err
}

// String gives zero as "0", which keeps it out of the help.
func (d *durationValue) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

// ParseEach parses the values of a repeated flag.
func ParseEach[T any](texts []string, parse func(string) (T, error)) (list []T, _ error) {
	for _, text := range texts {
		item, err := parse(text)
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	return list, nil
}

// ParseRequest takes a device request in its short form, or as JSON.
func ParseRequest(text string) (api.Request, error) {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		request, err := api.ParseRequest(text)
		if err != nil && isCutAtComparison(text) {
			err = fmt.Errorf("%w; put a request with > or < in quotes, or the shell takes the rest for a file", err)
		}
		return request, err
	}
	spec, err := api.ParseSpec(fmt.Appendf(nil, `{"version":%d,"devices":[%s]}`, api.Version, text))
	if err != nil {
		return api.Request{}, err
	} else if len(spec.Devices) > 1 {
		return api.Request{}, errors.New("give one request")
	}
	return spec.Devices[0], nil
}

// isCutAtComparison is true of gpu,memory, which is what a shell leaves of gpu,memory>=40GiB.
func isCutAtComparison(request string) bool {
	_, err := api.ParseRequest(request + ">=1")
	return err == nil
}

// ErrNotText refuses bytes that JSON would silently change.
var ErrNotText = errors.New("a job's command and environment must be UTF-8 text")

// ParseEnv takes NAME=VALUE, or NAME for the caller's own value.
func ParseEnv(entries []string) (map[string]string, error) {
	env := map[string]string{}
	for _, entry := range entries {
		name, value, given := strings.Cut(entry, "=")
		if !given {
			if value, given = os.LookupEnv(name); !given {
				return nil, fmt.Errorf("%.80q is not set here: give NAME=VALUE", name)
			}
		}
		if !utf8.ValidString(name + value) {
			return nil, ErrNotText
		}
		env[name] = value
	}
	return env, nil
}

// ParseMemory gives MiB, which is also the unit of a bare number.
func ParseMemory(text string) (float64, error) {
	mem, ok := size.Parse(strings.TrimSpace(text))
	if !ok || mem.Value < 0 || mem.Unit == "B" {
		return 0, fmt.Errorf("%.40q is not a size such as 512MiB or 4GiB", text)
	}
	return mem.In(size.MiB), nil
}
