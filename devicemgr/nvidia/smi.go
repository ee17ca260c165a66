package nvidia

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/hotbay/hotbay/devicemgr/internal/pci"
	"github.com/hotbay/hotbay/internal/leaf/subprocess"
)

// The exit statuses of nvidia-smi that concern one GPU.
const (
	exitCorruptROM = 14
	exitOffTheBus  = 15
)

// query asks nvidia-smi.
type query struct {
	*Plugin
	smi string
}

// ask returns the output also with an error.
func (q query) ask(ctx context.Context, args ...string) ([]byte, error) {
	output, err := q.runner.Run(ctx, subprocess.Command{Path: q.smi, Args: args}, nil)
	if err == nil || exitStatus(err) == exitCorruptROM {
		return output, nil
	}
	if complaint, _, _ := bytes.Cut(bytes.TrimSpace(output), []byte("\n")); len(complaint) > 0 && complaint[0] != '<' {
		err = fmt.Errorf("%w: %.200s", err, complaint) // it complains on stdout
	}
	return output, fmt.Errorf("nvidia-smi %s: %w", strings.Join(args, " "), err)
}

// exitStatus is 0 unless the program exited by itself with another.
func exitStatus(err error) int {
	if exit := new(exec.ExitError); errors.As(err, &exit) {
		return exit.ExitCode()
	}
	return 0
}

// report falls back on the text, since a process's name can break the XML.
func (q query) report(ctx context.Context, args ...string) ([]*tree, error) {
	output, err := q.ask(ctx, append([]string{"-q", "-x"}, args...)...)
	if err != nil {
		return nil, err
	}
	root, notXML := parseXML(output)
	if notXML != nil {
		if output, err = q.ask(ctx, append([]string{"-q"}, args...)...); err != nil {
			return nil, err
		}
		root = parseText(output)
	}
	if len(root.all("gpu")) == 0 {
		return nil, fmt.Errorf("nvidia-smi -q describes no GPU: %.100q", output)
	}
	return root.all("gpu"), nil
}

// subject is all that a reading depends on, as far as that is quick to find out.
func (q query) subject(gpus []*gpu) string {
	subject := fmt.Sprintln(q.smi, q.Root, q.boot())
	for _, g := range gpus {
		// Not the UUID, which nvidia-smi itself can bring out.
		subject += fmt.Sprintln(g.Address, g.Minor, g.Lost, g.gpuInstances)
	}
	return subject
}

func (q query) boot() string {
	id, _ := os.ReadFile(q.path("proc/sys/kernel/random/boot_id"))
	return string(bytes.TrimSpace(id))
}

// take fills in the GPUs that the driver has. The reading fails only if it can vouch for none.
func (q query) take(ctx context.Context, gpus []*gpu, last reading) reading {
	// The log comes first, so that what nvidia-smi says is the later word.
	r := reading{GPUs: gpus, Layout: last.Layout, XIDs: last.XIDs.follow(q.path("dev/kmsg"), q.boot())}
	err := q.describe(ctx, gpus)
	if err == nil {
		err = q.addLayout(ctx, &r)
	}
	if err != nil {
		return reading{Failure: err.Error(), Layout: r.Layout, XIDs: r.XIDs}
	}
	for _, g := range gpus {
		r.XIDs.apply(g)
	}
	return r
}

func (q query) describe(ctx context.Context, gpus []*gpu) error {
	reports, err := q.report(ctx)
	if exitStatus(err) != 0 {
		reports, err = q.reportEach(ctx, gpus, err)
	}
	if err != nil {
		return err
	}
	for _, g := range gpus {
		i := slices.IndexFunc(reports, func(t *tree) bool { return pci.Address(t.get("pci/pci_bus_id", "pci/bus_id")) == g.Address })
		if i >= 0 {
			g.read(reports[i], q.path("proc"))
		} else {
			g.Lost = cmp.Or(g.Lost, "nvidia-smi does not list it")
		}
	}
	return nil
}

// reportEach asks about each GPU by itself, since a broken one fails the query for all.
// It returns that query's error if no answer tells the GPUs apart.
func (q query) reportEach(ctx context.Context, gpus []*gpu, err error) ([]*tree, error) {
	reports, failures := make([][]*tree, len(gpus)), make([]error, len(gpus))
	var asking sync.WaitGroup
	for i, g := range gpus {
		asking.Go(func() { reports[i], failures[i] = q.report(ctx, "-i", g.Address) })
	}
	asking.Wait()
	for i, g := range gpus {
		switch failure := failures[i]; {
		case failure == nil:
			err = nil
		case exitStatus(failure) == exitOffTheBus:
			g.Lost, err = "it has fallen off the bus", nil
		case exitStatus(failure) != 0:
			g.Lost = cmp.Or(g.Lost, failure.Error())
		default:
			return nil, failure
		}
	}
	return slices.Concat(reports...), err
}
