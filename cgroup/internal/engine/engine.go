// Package engine gets the files of an image from Podman or Docker.
//
// It has the engine create a container, which keeps the image from being removed
// and adds a writable layer, and never has it start that. So no process is the
// engine's to confine or to kill, and nothing of a task but its image's name
// reaches it.
package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/subprocess"
)

// ErrNoImage means that the engine works, and lacks the image.
var ErrNoImage = errors.New("no such image on this host")

var errNoAnswer = errors.New("no answer")

// answerTimeout bounds each command that moves no whole image, since a task
// holds its devices meanwhile. Some storage drivers copy one to create a container.
var answerTimeout = 5 * time.Minute

// Engine is stored, and read by other releases.
type Engine struct {
	// Command is the program and the flags that come before a verb.
	Command []string `json:"command"`
	Docker  bool     `json:"docker,omitzero"`
	// Dir has a folder for each container that may exist.
	Dir string `json:"dir"`
}

// Image is what an engine knows of one.
type Image struct {
	ID     string
	Config Config
}

// Config is how an image expects to be run.
type Config struct {
	Entrypoint, Cmd, Env []string
	WorkingDir           string
}

// Find looks an image up by name. If pull is set, it fetches one that is missing.
func (e Engine) Find(ctx context.Context, name string, pull bool) (Image, error) {
	image, err := inspect[Image](ctx, e, "image", name)
	switch {
	case !saysMissing(err):
		return image, err
	case !pull:
		return Image{}, fmt.Errorf("%w: %s", ErrNoImage, name)
	}
	if _, err := e.output(ctx, "pull", "--quiet", "--", name); err != nil {
		return Image{}, fmt.Errorf("%w: %s: %w", ErrNoImage, name, err)
	}
	return inspect[Image](ctx, e, "image", name)
}

func inspect[T any](ctx context.Context, e Engine, kind, name string) (none T, _ error) {
	out, err := e.output(ctx, kind, "inspect", "--", name)
	if err != nil {
		return none, err
	}
	var found []T
	if json.Unmarshal([]byte(out), &found) != nil || len(found) != 1 {
		return none, fmt.Errorf("%s inspect printed %.200q", kind, out)
	}
	return found[0], nil
}

// saysMissing goes by the words, since the exit status is the same for any failure.
func saysMissing(err error) bool {
	text := strings.ToLower(fmt.Sprint(err))
	return strings.Contains(text, "no such image") || strings.Contains(text, "image not known") || strings.Contains(text, "no such container")
}

func (e Engine) output(ctx context.Context, args ...string) (string, error) {
	var out bytes.Buffer
	if err := e.run(ctx, &out, args...); err != nil {
		return "", err
	}
	return strings.TrimSpace(out.String()), nil
}

func (e Engine) run(ctx context.Context, out io.Writer, args ...string) error {
	name := "podman"
	if e.Docker {
		name = "docker"
	}
	if args[0] != "pull" && args[0] != "export" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, answerTimeout, fmt.Errorf("%w within %v", errNoAnswer, answerTimeout))
		defer cancel()
	}
	if err := run(ctx, slices.Concat(e.Command, args), nil, out); err != nil {
		return fmt.Errorf("%s %s: %w", name, args[0], err)
	}
	return nil
}

// run passes none of our environment on, which has the agent's token and may
// have a task's variables. Once ctx has ended, out may be written to after it returns.
func run(ctx context.Context, argv []string, in io.Reader, out io.Writer) error {
	output, err := subprocess.Run(ctx, subprocess.Command{
		Path: argv[0], Args: argv[1:], Stdin: in, Stdout: cmp.Or(out, io.Discard),
		Env:   []string{"HOME=/root", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
		Grace: 2 * time.Second, // an engine undoes what it has begun
	})
	switch text := output.Complaint(600); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case text != "":
		return errors.New(text)
	default:
		return err
	}
}
