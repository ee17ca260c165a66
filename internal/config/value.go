package config

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/moment"
	"github.com/hotbay/hotbay/internal/leaf/size"
	"github.com/hotbay/hotbay/internal/leaf/spelling"
)

// value is a YAML node that knows where it is. Its readers record an error and
// return the zero value, so that one pass finds every mistake.
type value struct {
	node      *yaml.Node
	file, key string
	line      int
	errs      *mistakes
}

func (v value) failf(format string, args ...any) { v.check(fmt.Errorf(format, args...)) }

func (v value) check(err error) {
	if err == nil {
		return
	}
	v.errs.count++
	if v.errs.count <= maxErrors {
		v.errs.first = append(v.errs.first, fmt.Errorf("%s:%d: %s: %.500s", v.file, v.line, cmp.Or(v.key, "top level"), err.Error()))
	}
}

func (v value) empty() bool {
	return v.node.Tag == "!!null" || v.node.Kind != yaml.ScalarNode && len(v.node.Content) == 0
}

// each visits the entries of a mapping.
func (v value) each(visit func(key string, v value)) {
	if v.node.Kind != yaml.MappingNode {
		if !v.empty() {
			v.failf("expected keys and values, as in key: value")
		}
		return
	}
	firstLine := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		key := cmp.Or(pair[0].Alias, pair[0])
		path := strings.TrimPrefix(fmt.Sprintf("%s.%.200s", v.key, key.Value), ".")
		entry := value{cmp.Or(pair[1].Alias, pair[1]), v.file, path, pair[0].Line, v.errs}
		if key.Tag == "!!merge" {
			entry.failf("merging is not supported; write the keys out, or use the alias for the whole value")
			continue
		} else if !entry.typed(key) {
			continue
		}
		if line, repeated := firstLine[key.Value]; repeated {
			entry.failf("already set on line %d", line)
			continue
		}
		firstLine[key.Value] = entry.line
		visit(key.Value, entry)
	}
}

// typed refuses what a word processor or a web page puts in place of quotes and
// spaces. To YAML those are letters, so a pattern would silently match nothing.
func (v value) typed(node *yaml.Node) bool {
	if i := strings.IndexAny(node.Value, "“”‘’„\u00a0\u202f\u200b\ufeff"); i >= 0 && node.Style == 0 {
		v.failf("it has a typographic quote or an invisible character, %+.1q; retype it, or put it in plain quotes", node.Value[i:])
		return false
	}
	return true
}

// atMost checks the number of entries in a list or a mapping.
func (v value) atMost(limit int) bool {
	n := len(v.node.Content)
	if v.node.Kind == yaml.MappingNode {
		n /= 2
	}
	if n > limit {
		v.failf("it has %d entries, and the limit is %d", n, limit)
	}
	return n <= limit
}

// items visits the entries of a list.
func (v value) items(visit func(value)) {
	if v.node.Kind != yaml.SequenceNode {
		if !v.empty() {
			v.failf("expected a list, as in [a, b] or with - before each entry")
		}
		return
	}
	for i, node := range v.node.Content {
		visit(value{cmp.Or(node.Alias, node), v.file, fmt.Sprintf("%s[%d]", v.key, i), node.Line, v.errs})
	}
}

// list reads each entry of a list.
func (v value) list(read func(value) string) (names []string) {
	v.items(func(v value) { names = append(names, read(v)) })
	return names
}

// table reads a mapping of texts.
func (v value) table() map[string]string {
	table := map[string]string{}
	v.each(func(key string, v value) { table[key] = v.text() })
	return table
}

// command reads a program's absolute path and its arguments.
func (v value) command() (words []string) {
	v.items(func(word value) {
		if words == nil {
			words = append(words, word.path())
		} else {
			words = append(words, word.text())
		}
	})
	if v.empty() {
		v.failf("needs a program, as in [/etc/hotbay/selftest]")
	}
	return words
}

// revisit is each, less the errors in the keys, which another pass reports.
func (v value) revisit(visit func(key string, v value)) {
	errs := v.errs
	v.errs = new(mistakes)
	v.each(func(key string, entry value) {
		entry.errs = errs
		visit(key, entry)
	})
}

// field looks one key up.
func (v value) field(name string) (found value, ok bool) {
	v.revisit(func(key string, entry value) {
		if key == name {
			found, ok = entry, true
		}
	})
	return found, ok
}

// fields reads a mapping whose keys are fixed, and reports whether all was well.
func (v value) fields(readers map[string]func(value)) bool {
	before := v.errs.count
	v.each(func(key string, entry value) {
		if read := readers[key]; read != nil {
			read(entry)
		} else {
			keys := slices.Sorted(maps.Keys(readers))
			entry.failf("unknown key; %sthe keys here are %s", spelling.Suggest(key, keys), strings.Join(keys, ", "))
		}
	})
	return v.errs.count == before
}

// text is the value as it was written, so 0403 is not taken for a number.
func (v value) text() string {
	switch {
	case v.node.Kind != yaml.ScalarNode:
		v.failf("expected one value, not several; if it starts with [ or {, put it in quotes")
	case v.node.Tag == "!!null" || v.node.Value == "":
		v.failf("needs a value")
	case v.typed(v.node):
		return v.node.Value
	}
	return ""
}

// parsed reads a single value with parse, and says what was expected if that fails.
func parsed[T any](v value, expected string, parse func(text string) (T, bool)) (result T) {
	if text := v.text(); text != "" {
		var ok bool
		if result, ok = parse(text); !ok {
			v.failf("expected %s, got %.60q", expected, text)
		}
	}
	return result
}

// oneOf ignores case. The choices must be in lower case.
func (v value) oneOf(choices ...string) string {
	return parsed(v, strings.Join(choices, " or "), func(text string) (string, bool) {
		text = strings.ToLower(text)
		return text, slices.Contains(choices, text)
	})
}

func (v value) boolean() bool { return v.oneOf("true", "false") == "true" }

func (v value) folder() string {
	return parsed(v, "the absolute path of a folder", func(text string) (string, bool) {
		path := filepath.Clean(text)
		return path, filepath.IsAbs(path) && path != "/"
	})
}

func (v value) path() string {
	return parsed(v, "an absolute path", func(text string) (string, bool) { return filepath.Clean(text), filepath.IsAbs(text) })
}

func (v value) name() string {
	return parsed(v, "a name of A-Za-z0-9._-", func(text string) (string, bool) { return text, api.ValidID(text) })
}

func (v value) duration() time.Duration {
	return parsed(v, "a duration such as 30s or 5m", func(text string) (time.Duration, bool) {
		var d api.Duration
		err := d.UnmarshalText([]byte(text))
		return time.Duration(d), err == nil && d > 0
	})
}

func (v value) count(most int64) int64 {
	return parsed(v, fmt.Sprintf("a whole number from 1 to %d", most), func(text string) (int64, bool) {
		n, err := strconv.ParseInt(text, 10, 64)
		return n, err == nil && 0 < n && n <= most
	})
}

func (v value) size() int {
	return parsed(v, "a size such as 512KiB or 4MiB", func(text string) (int, bool) {
		s, ok := size.Parse(strings.Join(strings.Fields(text), " "))
		return int(s.Value), ok && s.Unit != "" && 1 <= s.Value && s.Value < 1<<61
	})
}

// wait is a duration that may be zero.
func (v value) wait() time.Duration {
	var d api.Duration
	if err := d.UnmarshalText([]byte(v.node.Value)); err == nil && d == 0 {
		return 0
	}
	return v.duration()
}

func (v value) time() time.Time { return parsed(v, "a time such as 2027-03-01 09:00", moment.Parse) }
