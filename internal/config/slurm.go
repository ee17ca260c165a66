package config

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hotbay/hotbay/devicemgr/plugin"
	"github.com/hotbay/hotbay/slurm"
)

// longestPrologWait keeps a hook within the 10 s of Slurm's BatchStartTimeout.
const longestPrologWait = 5 * time.Second

func (c *Config) readSlurm(section value) {
	if section.empty() {
		return
	}
	s := &slurm.Config{MaxWait: 2 * time.Second}
	// These say what else a key needs.
	var forNode, forPartitions, forLend []value
	onNode := func(read func(value)) func(value) { return func(v value) { read(v); forNode = append(forNode, v) } }
	onHead := func(read func(value)) func(value) {
		return func(v value) { read(v); forPartitions = append(forPartitions, v) }
	}
	ok := section.fields(map[string]func(value){
		"node": func(v value) { s.Node = nodeName(v) },
		"policy": onNode(func(v value) {
			s.Policy = slurm.Policy(v.oneOf(string(slurm.Yield), string(slurm.Jump), string(slurm.HoldBack), string(slurm.Watch)))
		}),
		"placeholder": onNode(func(v value) {
			v.fields(map[string]func(value){
				"partition": func(v value) { s.Placeholder.Partition = v.slurmName() },
				"account":   func(v value) { s.Placeholder.Account = v.slurmName() },
				"qos":       func(v value) { s.Placeholder.QOS = v.slurmName() },
				"time":      func(v value) { s.Placeholder.Time = v.duration() },
			})
		}),
		"lend": onNode(func(v value) { s.Lend = v.boolean() }),
		"max_wait": func(v value) {
			if s.MaxWait, forLend = v.wait(), append(forLend, v); s.MaxWait > longestPrologWait {
				v.failf("at most %s, since a Prolog that takes too long drains the node", longestPrologWait)
			}
		},
		"partitions": func(v value) {
			v.items(func(v value) {
				if name := v.slurmName(); !slices.Contains(s.Partitions, name) {
					s.Partitions = append(s.Partitions, name)
				}
			})
		},
		"max_pending": onHead(func(v value) { s.MaxPending = int(v.count(1 << 30)) }),
		"work_dir":    onHead(func(v value) { s.WorkDir = v.folder() }),
		"interval":    func(v value) { s.Interval = v.duration() },
		"timeout":     func(v value) { s.Timeout = v.duration() },
		"conf":        func(v value) { s.Conf = v.trusted() },
		"path":        func(v value) { s.Path = v.list(value.trusted) },
	})
	switch c.Slurm = s; {
	case !ok:
	case s.Node == "" && s.Partitions == nil:
		section.failf("needs node, on a compute node, or partitions, on the head node")
	case s.Node == "" && forNode != nil:
		forNode[0].failf("applies only with node")
	case !s.Lend && forLend != nil:
		forLend[0].failf("applies only with lend")
	case s.Partitions == nil && forPartitions != nil:
		forPartitions[0].failf("applies only with partitions")
	}
}

// nodeName lets one file serve every node.
func nodeName(v value) string {
	name := v.slurmName()
	if name == "auto" {
		host, err := os.Hostname()
		v.check(err)
		name, _, _ = strings.Cut(host, ".")
	}
	return name
}

var slurmName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[\w.+-]*$`) })

func (v value) slurmName() string {
	return parsed(v, "one name", func(text string) (string, bool) { return text, slurmName().MatchString(text) })
}

// trusted is a path that decides what root runs. It may be on a file system that
// is not mounted yet.
func (v value) trusted() string {
	path := v.path()
	if err := plugin.Trusted(path); path != "" && !errors.Is(err, os.ErrNotExist) {
		v.check(err)
	}
	return path
}

// OpenSlurm completes the options, and returns nil if the config has no Slurm.
func (c Config) OpenSlurm(opts slurm.Options) (*slurm.Site, error) {
	if c.Slurm == nil {
		return nil, nil
	}
	opts.Config, opts.RunDir, opts.StateDir = *c.Slurm, c.RunDir, c.StateDir
	return slurm.Open(opts)
}
