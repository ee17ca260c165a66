package nvidia

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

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

// describe fills in the GPUs. It fails only if it can vouch for none of them.
func (q query) describe(ctx context.Context, gpus []*gpu) (problems []string, err error) {
	reports, err := q.report(ctx)
	if exitStatus(err) != 0 {
		// One broken GPU fails the query for all, so ask about each.
		for _, g := range gpus {
			own, failure := q.report(ctx, "-i", g.address)
			switch {
			case failure == nil:
				reports, err = append(reports, own...), nil
			case exitStatus(failure) == exitOffTheBus:
				g.fault, err = "it has fallen off the bus", nil
			case exitStatus(failure) != 0:
				g.fault = cmp.Or(g.fault, failure.Error())
			default:
				return nil, failure
			}
		}
	}
	if err != nil {
		return nil, err
	}
	for _, g := range gpus {
		i := slices.IndexFunc(reports, func(t *tree) bool { return pci.Address(t.get("pci/pci_bus_id", "pci/bus_id")) == g.address })
		if i >= 0 {
			g.read(reports[i])
		} else {
			g.fault, g.lost = cmp.Or(g.fault, "nvidia-smi does not list it"), true
		}
	}
	if len(gpus) == 1 && !gpus[0].partitioned {
		return nil, nil
	}

	// These print what they can even when a GPU is lost.
	list, err := q.ask(ctx, "-L")
	if err != nil && exitStatus(err) == 0 {
		return nil, err
	}
	byIndex := readList(list, gpus)
	if len(gpus) == 1 {
		return nil, nil
	}
	matrix := q.matrix
	if q.list != string(list) {
		output, failure := q.ask(ctx, "topo", "-m")
		matrix = string(output)
		if failure == nil {
			q.list, q.matrix = string(list), matrix
		}
	}
	if !readTopology(matrix, byIndex) {
		problems = append(problems, "nvidia-smi topo -m shows no links, so GPUs are chosen by NUMA node alone")
	}
	return problems, nil
}

func (g *gpu) read(t *tree) {
	size := func(t *tree) string {
		return strings.ReplaceAll(t.get("fb_memory_usage/total", "shared_fb_memory_usage/total"), " ", "")
	}
	g.uuid, g.minor = cmp.Or(t.uuid("uuid", "gpu_uuid"), g.uuid), cmp.Or(t.get("minor_number"), g.minor)
	g.attributes["model"] = cmp.Or(t.get("product_name"), g.attributes["model"])
	g.attributes["arch"], g.attributes["memory"] = t.get("product_architecture"), size(t)
	g.partitioned = t.get("mig_mode/current_mig", "mig_mode/current") == "Enabled"
	for _, mig := range t.all("mig_devices/mig_device", "mig_device") {
		if id := mig.get("gpu_instance_id"); id != "" {
			g.instances = append(g.instances, instance{memory: size(mig), gpuInstance: id, compute: mig.get("compute_instance_id")})
		}
	}

	switch action := t.get("gpu_recovery_action"); {
	case g.fault != "":
	case action != "" && action != "None":
		g.fault = "the driver asks for the recovery action " + action
	case t.get("gpu_reset_status/reset_required") == "Yes":
		g.fault = "the driver asks for a reset"
	case t.get("remapped_rows/remapped_row_failure", "remapped_rows/remapping_failure_occurred") == "Yes":
		g.fault = "it has bad memory that could not be remapped"
	}
}

var (
	listedGPU      = pattern(`^GPU (\d+): .*\(UUID: (\S+)\)`)
	listedInstance = pattern(`^\s+MIG (\S+)\s+Device\s+\d+: \(UUID: (MIG-[[:xdigit:]-]+)\)`)
)

// readList takes the instances' UUIDs from nvidia-smi -L, which alone has them,
// and returns the GPUs by the names that the topology uses, such as "GPU0".
func readList(output []byte, gpus []*gpu) map[string]*gpu {
	byIndex, listed := map[string]*gpu{}, map[*gpu][][]string{}
	var current *gpu
	for line := range strings.Lines(string(output)) {
		if parts := listedGPU().FindStringSubmatch(line); parts != nil {
			current = nil
			if i := slices.IndexFunc(gpus, func(g *gpu) bool { return g.uuid == parts[2] }); i >= 0 {
				current, byIndex["GPU"+parts[1]] = gpus[i], gpus[i]
			}
		} else if parts := listedInstance().FindStringSubmatch(line); parts != nil {
			listed[current] = append(listed[current], parts)
		}
	}
	for _, g := range gpus {
		if len(listed[g]) != len(g.instances) {
			g.fault, g.lost, g.instances = cmp.Or(g.fault, "nvidia-smi -L does not name its MIG instances"), true, nil
		}
		for i := range g.instances {
			g.instances[i].profile, g.instances[i].uuid = listed[g][i][1], listed[g][i][2]
		}
	}
	return byIndex
}
