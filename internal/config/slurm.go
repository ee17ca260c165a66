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

// readSlurm returns nil for an empty section.
func readSlurm(section value) *slurm.Config {
	if section.empty() {
		return nil
	}
	s := &slurm.Config{MaxWait: 2 * time.Second}
	ok := section.fields(map[string]func(value){
		"node": func(v value) { s.Node = nodeName(v) },
		"policy": func(v value) {
			s.Policy = slurm.Policy(v.oneOf(string(slurm.Yield), string(slurm.Jump), string(slurm.HoldBack), string(slurm.Watch)))
		},
		"placeholder": func(v value) {
			v.fields(map[string]func(value){
				"partition": func(v value) { s.Placeholder.Partition = slurmName(v) },
				"account":   func(v value) { s.Placeholder.Account = slurmName(v) },
				"qos":       func(v value) { s.Placeholder.QOS = slurmName(v) },
				"time":      func(v value) { s.Placeholder.Time = v.duration() },
				"as_user":   func(v value) { s.Placeholder.AsUser = v.boolean() },
			})
		},
		"lend": func(v value) { s.Lend = v.boolean() },
		"max_wait": func(v value) {
			s.MaxWait = v.wait()
			if s.MaxWait > longestPrologWait {
				v.failf("at most %s, since a Prolog that takes too long drains the node", longestPrologWait)
			}
		},
		"partitions": func(v value) {
			v.items(func(v value) {
				if name := slurmName(v); !slices.Contains(s.Partitions, name) {
					s.Partitions = append(s.Partitions, name)
				}
			})
		},
		"max_pending":  func(v value) { s.MaxPending = int(v.count(1 << 30)) },
		"work_dir":     func(v value) { s.WorkDir = v.folder() },
		"adopt_within": func(v value) { s.AdoptWithin = v.duration() },
		"interval":     func(v value) { s.Interval = v.duration() },
		"timeout":      func(v value) { s.Timeout = v.duration() },
		"conf":         func(v value) { s.Conf = trustedPath(v) },
		"path":         func(v value) { s.Path = v.list(trustedPath) },
	})
	// needs refuses the first of some keys that apply only with another, which is not set.
	needs := func(other string, isSet bool, keys ...string) {
		section.revisit(func(key string, v value) {
			if ok && !isSet && slices.Contains(keys, key) {
				v.failf("applies only with %s", other)
				ok = false
			}
		})
	}
	if ok && s.Node == "" && s.Partitions == nil {
		section.failf("needs node, on a compute node, or partitions, on the head node")
		return s
	}
	needs("node", s.Node != "", "policy", "placeholder", "lend")
	needs("lend", s.Lend, "max_wait")
	needs("partitions", s.Partitions != nil, "max_pending", "work_dir", "adopt_within")
	return s
}

// nodeName lets one file serve every node.
func nodeName(v value) string {
	name := slurmName(v)
	if name == "auto" {
		host, err := os.Hostname()
		v.check(err)
		name, _, _ = strings.Cut(host, ".")
	}
	return name
}

var slurmNameSyntax = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[\w.+-]*$`) })

func slurmName(v value) string {
	return parsed(v, "one name", func(text string) (string, bool) { return text, slurmNameSyntax().MatchString(text) })
}

func trustedPath(v value) string {
	path := v.path()
	if path != "" {
		checkTrusted(v, path)
	}
	return path
}

// checkTrusted is for a path that decides what root runs. The path may be missing,
// since its file system may not be mounted yet.
func checkTrusted(v value, path string) {
	if err := plugin.Trusted(path); !errors.Is(err, os.ErrNotExist) {
		v.check(err)
	}
}
