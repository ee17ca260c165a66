package slurmcli

import (
	"fmt"
	"strings"
)

// GRES is one entry of a list of generic resources.
type GRES struct {
	Name  string `json:"name"`
	Type  string `json:"type,omitzero"`
	Count int64  `json:"count"`
	// Indexes are positions among the node's files of that name, if Slurm tells them.
	Indexes []int `json:"indexes,omitempty"`
}

// Kind is the entry as --gres names it: "name" or "name:type".
func (g GRES) Kind() string { return strings.TrimSuffix(g.Name+":"+g.Type, ":") }

var gresSyntax = pattern(`^([\w.+-]+(?:[:=][\w.+-]+)*)((?:\([^()]*\))*)$`)

// parseGRES reads such as gpu:a100:3(IDX:0,2-3),card:1 and gres/gpu:2.
func parseGRES(text string) (list []GRES, err error) {
	for _, item := range split(strings.NewReplacer(":(null)", "", ":no_consume", "").Replace(text)) {
		parts := gresSyntax().FindStringSubmatch(strings.TrimPrefix(strings.TrimPrefix(item, "gres:"), "gres/"))
		if parts == nil {
			return list, fmt.Errorf("%.80q is not a GRES", item)
		}
		words := strings.FieldsFunc(parts[1], func(c rune) bool { return c == ':' || c == '=' })
		g := GRES{Name: words[0], Count: 1}
		count, counted := parseSize(words[len(words)-1], 1)
		if counted = counted && len(words) > 1; counted {
			g.Count = count
			words = words[:len(words)-1]
		}
		g.Type = strings.Join(words[1:], ":")
		for note := range strings.FieldsFuncSeq(parts[2], func(c rune) bool { return c == '(' || c == ')' }) {
			if err := g.readNote(note); err != nil {
				return list, err
			}
		}
		if !counted {
			g.Count = max(g.Count, int64(len(g.Indexes)))
		}
		list = append(list, g)
	}
	return list, nil
}

// readNote ignores one that it does not know, such as the sockets in S:0-1.
func (g *GRES) readNote(note string) (err error) {
	if list, found := strings.CutPrefix(note, "IDX:"); found {
		g.Indexes, err = parseIndexes(list)
	} else if count, found := strings.CutPrefix(note, "CNT:"); found {
		g.Count, _ = parseSize(count, 1)
	} else {
		for i, share := range parseShares(note) {
			if share.Used > 0 {
				g.Indexes = append(g.Indexes, i)
			}
		}
	}
	return err
}

// Unit is one device of a GRES. Slurm's index for it is its position among those
// of its name, whatever number its file has.
type Unit struct {
	Name  string   `json:"name"`
	Type  string   `json:"type,omitzero"`
	Index int      `json:"index"`
	Files []string `json:"files"`
}

// Kind is the unit as --gres names it: "name" or "name:type".
func (u Unit) Kind() string { return GRES{Name: u.Name, Type: u.Type}.Kind() }

// IsFraction reports whether a GRES of that name is part of a GPU.
func IsFraction(name string) bool { return name == "shard" || name == "mps" }
