package slurmcli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// CachedConf is where a configless slurmd keeps the slurm.conf that it has fetched.
const CachedConf = "/run/slurm/conf/slurm.conf"

// PreferConf returns a client that uses that slurm.conf whenever the file exists.
//
// Units needs that with CachedConf. Slurm's other programs look there by themselves,
// but slurmd -G looks for a controller in DNS. If it finds one, it overwrites the
// running slurmd's files.
func (c Client) PreferConf(path string) Client {
	return func(ctx context.Context, command Command) (string, string, error) {
		if _, err := os.Stat(path); err == nil {
			command.Env = append(slices.Clip(command.Env), "SLURM_CONF="+path)
		}
		return c(ctx, command)
	}
}

// Units lists a node's devices. Only slurmd knows their order: gres.conf's is
// overridden by slurm.conf's, and by AutoDetect.
func (c Client) Units(ctx context.Context, node Node) ([]Unit, error) {
	const timeout = 30 * time.Second // slurmd waits 19 s for a missing file, and then names it
	args := []string{"slurmd", "-G", "-N", node.Name}
	if node.isDynamic() {
		args = append(args, "-Z", "--conf", "Gres="+declaredGRES(node.GRES))
	}
	stdout, stderr, err := c(ctx, Command{Args: args, Timeout: timeout})
	if errors.Is(err, ErrNoAnswer) {
		return nil, fmt.Errorf("slurmd -G did not finish: %.300s", strings.TrimSpace(stderr))
	} else if err != nil {
		return nil, err
	}
	return parseUnits(stdout + stderr)
}

// declaredGRES spells a node's GRES as slurm.conf would. Shards and MPS get one total
// each: they take their types from the GPUs, and slurmd refuses types that gres.conf lacks.
func declaredGRES(list []GRES) string {
	var declared []GRES
	for _, g := range list {
		if IsFraction(g.Name) {
			g.Type = ""
		}
		if i := slices.IndexFunc(declared, func(d GRES) bool { return d.Kind() == g.Kind() }); i >= 0 {
			declared[i].Count += g.Count
		} else {
			declared = append(declared, g)
		}
	}
	var items []string
	for _, g := range declared {
		items = append(items, fmt.Sprint(g.Kind(), ":", g.Count))
	}
	return strings.Join(items, ",")
}

var unitLine = pattern(`(?m)\bGres Name=.*`)

func parseUnits(out string) (units []Unit, _ error) {
	next := map[string]int{}
	for _, line := range unitLine().FindAllString(out, -1) {
		r := record{command: "slurmd -G", lines: []string{line}}
		unit := Unit{Name: r.optional("Name"), Type: strings.TrimPrefix(r.optional("Type"), "(null)")}
		count := r.number("Count")
		files, err := expand(r.optional("File"))
		r.fail(line, err)
		if r.err != nil {
			return nil, r.err
		}
		// One device may have MultipleFiles, as a MIG device does. A line of shards is
		// always for one device, and counts the shards.
		each := 1
		if len(files) > 1 && (count == 1 || IsFraction(unit.Name)) {
			each = len(files)
		}
		for unit.Files = range slices.Chunk(files, each) {
			if !slices.ContainsFunc(units, func(u Unit) bool { return u.Name == unit.Name && slices.Equal(u.Files, unit.Files) }) {
				unit.Index = next[unit.Name]
				next[unit.Name]++
				units = append(units, unit)
			}
		}
	}
	return units, nil
}
