// Package slurmcli runs Slurm's commands, and reads what they print.
//
// queue.go has the commands for jobs, and cluster.go those for nodes and partitions.
// It reads their text and not their JSON, which changes shape with most releases
// and shows an empty cluster when the controller is down.
package slurmcli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/subprocess"
)

const maxOutput = 64 << 20

// ErrNoAnswer means that the controller may or may not have acted.
var ErrNoAnswer = errors.New("Slurm does not answer") //nolint:staticcheck // a name

// Command is one of Slurm's programs.
type Command struct {
	Args []string
	// Env is all that it gets besides the path and SLURM_CONF, since Slurm's
	// programs take many options from their environment.
	Env   []string
	Input string
	// As is for a user's job.
	As *syscall.Credential
	// Timeout, if set, replaces the usual one.
	Timeout time.Duration
}

// Client runs commands. On failure the error has all that they printed.
type Client func(context.Context, Command) (stdout, stderr string, err error)

// New returns a client for the installed Slurm. path comes before the process's own,
// of which a Prolog has none.
func New(path []string, conf string, timeout time.Duration) Client {
	path = slices.Concat(path, filepath.SplitList(os.Getenv("PATH")), []string{"/usr/bin", "/usr/sbin"})
	env := []string{"PATH=" + strings.Join(path, ":")}
	if conf != "" {
		env = append(env, "SLURM_CONF="+conf)
	}
	return func(ctx context.Context, c Command) (string, string, error) {
		for _, dir := range path {
			if program, err := exec.LookPath(filepath.Join(dir, c.Args[0])); err == nil && filepath.IsAbs(program) {
				c.Env = slices.Concat(env, c.Env)
				c.Timeout = cmp.Or(c.Timeout, timeout)
				return c.run(ctx, program)
			}
		}
		return "", "", fmt.Errorf("%s is not installed: name its folder in the config's slurm.path", c.Args[0])
	}
}

func (c Command) run(ctx context.Context, program string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("%w: %s took more than %s", ErrNoAnswer, c.Args[0], c.Timeout))
	defer cancel()
	output, err := subprocess.Run(ctx, subprocess.Command{
		Path: program, Args: c.Args[1:], Env: c.Env, As: c.As, Stdin: strings.NewReader(c.Input), MaxOutput: maxOutput,
	})
	stdout, stderr = string(output.Stdout), string(output.Stderr)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if err != nil {
		err = Failure(c.Args[0], stderr+stdout, err)
	}
	return stdout, stderr, err
}

// Failure words the error of a command that has printed text.
func Failure(name, text string, cause error) error {
	if text = strings.Join(strings.Fields(text), " "); text == "" {
		text = cause.Error()
	}
	if strings.Contains(text, "Unable to contact slurm controller") || strings.Contains(text, "timed out") ||
		strings.Contains(text, "Zero Bytes were transmitted") || strings.Contains(text, "standby mode") || strings.Contains(text, "Connection reset") {
		return fmt.Errorf("%w: %.500s", ErrNoAnswer, text)
	}
	return fmt.Errorf("%s failed: %.500s", name, text)
}

var (
	partitionClosed = pattern(`(?i)partition in \w+ state|partition not available`)
	transient       = pattern(`(?i)are busy|immediate|not available (\(down|now)|temporarily|time limit for|timed out|revoked|MaxSubmit|for other job|` +
		`maintenance|not usable now|currently unavailable|in use|presently disabled|MaxJobCount|usage threshold|accounting/QOS policy`)
	notAllowed     = pattern(`(?i)invalid (account|qos|wckey)|permission denied|not permitted`)
	beyondJobLimit = pattern(`Max\w*Per(Job|Node)`)
	tooLong        = pattern(`(?i)time limit is invalid|MaxWall|configuration not available now`)
	grantedLine    = pattern(`Granted job allocation (\d+)`)
)

// IsPartitionClosed reports whether a job was refused because its partition is
// down, drained or inactive.
func IsPartitionClosed(err error) bool {
	return err != nil && partitionClosed().MatchString(err.Error())
}

// IsTransient reports whether salloc may grant later what it has refused.
func IsTransient(err error) bool {
	return err != nil && transient().MatchString(err.Error()) && !IsBeyondJobLimit(err)
}

// IsNotAllowed reports whether a job was refused for who its user is.
func IsNotAllowed(err error) bool { return err != nil && notAllowed().MatchString(err.Error()) }

// IsBeyondJobLimit reports whether a QOS or an association allows no job of that size or length.
func IsBeyondJobLimit(err error) bool { return err != nil && beyondJobLimit().MatchString(err.Error()) }

// MayBeTooLong reports whether a job may have been refused for its time limit. Unless
// it enforces partitions' limits, Slurm has the same words for those as for a partition that is down.
func MayBeTooLong(err error) bool { return err != nil && tooLong().MatchString(err.Error()) }

func isUnknownJob(err error) bool {
	return err != nil && strings.Contains(err.Error(), "Invalid job id")
}

// GrantedJob returns the job that salloc names on its stderr, or 0.
func GrantedJob(stderr string) (id int64) {
	if parts := grantedLine().FindStringSubmatch(stderr); parts != nil {
		id, _ = strconv.ParseInt(parts[1], 10, 64)
	}
	return id
}

// unreadable is the error for output that is not as any known release prints it.
func unreadable(command, line string, why error) error {
	return fmt.Errorf("cannot understand %s: %w, in %.300q", command, why, strings.TrimSpace(line))
}
