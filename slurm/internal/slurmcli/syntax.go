package slurmcli

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hotbay/hotbay/internal/leaf/size"
)

const maxListed = 1 << 17

// pattern is compiled at its first use, and not at the start of each task's shim.
func pattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

// split cuts at each comma that is not inside brackets.
func split(text string) (items []string) {
	depth, start := 0, 0
	for i, c := range text + "," {
		switch {
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			depth--
		case c == ',' && (depth == 0 || i == len(text)):
			if item := text[start:i]; !isNothing(item) {
				items = append(items, item)
			}
			start = i + 1
		}
	}
	return items
}

func isNothing(text string) bool { return text == "" || text == "(null)" || text == "N/A" }

// expand reads a list of hosts or files, such as n[01-03,7]x[1-2],m1.
func expand(list string) (names []string, err error) {
	for _, item := range split(list) {
		head, rest, bracketed := strings.Cut(item, "[")
		if !bracketed {
			names = append(names, item)
			continue
		}
		inner, tail, closed := strings.Cut(rest, "]")
		middles, err := expandRanges(inner)
		tails, badTail := expand("." + tail)
		if err = errors.Join(err, badTail); err != nil || !closed || len(names)+len(middles)*len(tails) > maxListed {
			return nil, fmt.Errorf("%.80q is not a list of names", list)
		}
		for _, middle := range middles {
			for _, tail := range tails {
				names = append(names, head+middle+tail[1:])
			}
		}
	}
	return names, nil
}

// Hostnames lists the names in a list that has been read without an error.
func Hostnames(list string) []string {
	names, _ := expand(list)
	return names
}

// expandRanges keeps leading zeros.
func expandRanges(text string) (numbers []string, err error) {
	for _, span := range split(text) {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, badFirst := strconv.ParseUint(from, 10, 31)
		last, badLast := strconv.ParseUint(to, 10, 31)
		if badFirst != nil || badLast != nil || last < first || uint64(len(numbers))+last-first > maxListed {
			return nil, fmt.Errorf("%.80q is not a list of numbers", text)
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(from), n))
		}
	}
	return numbers, nil
}

func parseIndexes(text string) (indexes []int, err error) {
	numbers, err := expandRanges(text)
	for _, number := range numbers {
		n, _ := strconv.Atoi(number)
		indexes = append(indexes, n)
	}
	return indexes, err
}

// parseSize reads a number that may end in K, M, G, T or P. bare is the unit of one
// without, and of the result.
func parseSize(text string, bare float64) (int64, bool) {
	s, ok := size.Parse(text)
	// Such as 80gb is no size to Slurm, and may be the type of a GPU.
	if !ok || s.Value < 0 || s.Unit == "B" || len(text) > len(s.Number)+1 {
		return 0, false
	}
	return int64(math.Ceil(min(s.In(bare), 1<<50))), true
}

// tres finds one amount in such as cpu=2,mem=4G. It is 0 if that is missing.
func tres(list, name string, unit float64) int64 {
	for item := range strings.SplitSeq(list, ",") {
		if text, found := strings.CutPrefix(item, name+"="); found {
			amount, _ := parseSize(text, unit)
			return amount
		}
	}
	return 0
}

// record is KEY=VALUE words, of which the first with each key counts. Its readers
// keep the first error.
type record struct {
	command string
	lines   []string
	err     error
}

func (r *record) lookup(key string) (value, line string, found bool) {
	for _, line := range r.lines {
		words := strings.Fields(line)
		if i := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, key+"=") }); i >= 0 {
			return words[i][len(key)+1:], line, true
		}
	}
	return "", strings.Join(r.lines, " "), false
}

func (r *record) optional(key string) string {
	value, _, _ := r.lookup(key)
	return value
}

func (r *record) fail(line string, why error) {
	if r.err == nil && why != nil {
		r.err = unreadable(r.command, line, why)
	}
}

func (r *record) text(key string) (value, line string) {
	value, line, found := r.lookup(key)
	if !found {
		r.fail(line, errors.New("there is no "+key))
	}
	return value, line
}

func (r *record) number(key string) int64 {
	value, line := r.text(key)
	return r.parseNumber(line, key, value)
}

func (r *record) numberOr(key string, missing int64) int64 {
	if _, _, found := r.lookup(key); !found {
		return missing
	}
	return r.number(key)
}

func (r *record) parseNumber(line, what, value string) int64 {
	n, err := strconv.ParseUint(value, 10, 50)
	if err != nil {
		r.fail(line, errors.New(what+" is not a number"))
	}
	return int64(n)
}

func (r *record) parseGRES(text, line string) []GRES {
	list, err := parseGRES(text)
	r.fail(line, err)
	return list
}
