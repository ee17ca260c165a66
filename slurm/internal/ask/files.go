package ask

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Unit is one device of a GRES. Slurm's index for it is its position among those
// of its name, whatever number its file has.
type Unit struct {
	Name  string   `json:"name"`
	Type  string   `json:"type,omitzero"`
	Index int      `json:"index"`
	Files []string `json:"files"`
}

// IsFraction reports whether a GRES of that name is part of a GPU.
func IsFraction(name string) bool { return name == "shard" || name == "mps" }

var unitLine = pattern(`(?m)\bGres Name=.*`)

// Units asks slurmd, since it alone knows the order: gres.conf's is overridden
// by slurm.conf's, and by AutoDetect.
func (s Slurm) Units(ctx context.Context, node string) (units []Unit, err error) {
	const patience = 30 * time.Second // it waits 19 s for a missing file, and then names it
	stdout, stderr, err := s(ctx, Command{Args: []string{"slurmd", "-G", "-N", node}, Timeout: patience})
	if errors.Is(err, ErrNoAnswer) {
		return nil, fmt.Errorf("slurmd -G did not finish: %.300s", strings.TrimSpace(stderr))
	} else if err != nil {
		return nil, err
	}
	next := map[string]int{}
	for _, line := range unitLine().FindAllString(stdout+stderr, -1) {
		r := record{command: "slurmd -G", lines: []string{line}}
		unit, count := Unit{Name: r.optional("Name"), Type: strings.TrimPrefix(r.optional("Type"), "(null)")}, r.number("Count")
		files, err := expand(r.optional("File"))
		if r.fail(line, err); r.err != nil {
			return nil, r.err
		}
		each := 1
		if count == 1 && len(files) > 1 { // MultipleFiles, as for a MIG device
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
