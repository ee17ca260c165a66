package api

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Constraint is a test of one attribute of a device. JSON carries it as text:
//
//	vendor=nvidia       vendor!=amd
//	memory>=40GiB       also <, <= and >
//	model~*A100*        a shell pattern; !~ is its opposite
//	arch in (Ampere, Hopper)
//
// Besides its own attributes, a device has "id", "numa" and "group". One that
// lacks the attribute meets no constraint on it. Sizes are compared by value.
// All else is text to = and in, so that 0403 does not equal 403.
type Constraint struct {
	attribute, op string
	values        []string
}

var constraintSyntax = syntax(`^([\w./-]+)(?:\s*(==?|!=|<=?|>=?|!?~)\s*([^=<>~\s].*)|\s+in\s*\((.+)\))$`)

var (
	errOneUnit      = errors.New("only one of them has a unit")
	errNoConstraint = errors.New("a constraint is empty")
)

// isZero is true of what encoding/json makes of null. No device meets it.
func (c Constraint) isZero() bool { return c.op == "" }

// ParseConstraint reads a constraint.
func ParseConstraint(text string) (Constraint, error) {
	parts := constraintSyntax().FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return Constraint{}, fmt.Errorf("%.80q is not a constraint such as vendor=nvidia, memory>=40GiB, model~*A100* or arch in (a, b)", text)
	}
	c := Constraint{parts[1], strings.Replace(parts[2], "==", "=", 1), []string{parts[3]}}
	switch c.op {
	case "":
		if c.op, c.values = "in", splitTerms(parts[4]); slices.Contains(c.values, "") {
			return Constraint{}, fmt.Errorf("%.80q has an empty item", text)
		}
	case "~", "!~":
		if _, err := path.Match(parts[3], ""); err != nil {
			return Constraint{}, fmt.Errorf("%.80q: %w", text, err)
		}
	case "<", "<=", ">", ">=":
		if _, ok := parseQuantity(parts[3]); !ok {
			return Constraint{}, fmt.Errorf("%.80q: %s needs a number, or a size such as 40GiB or 40GB", text, c.op)
		}
	}
	return c, nil
}

func (c Constraint) String() string {
	if c.op == "in" {
		return fmt.Sprintf("%s in (%s)", c.attribute, strings.Join(c.values, ", "))
	}
	return c.attribute + c.op + strings.Join(c.values, "")
}

// MarshalText implements [encoding.TextMarshaler].
func (c Constraint) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (c *Constraint) UnmarshalText(text []byte) (err error) {
	*c, err = ParseConstraint(string(text))
	return err
}

// Check returns nil if the device meets the constraint, and else says why not.
func (c Constraint) Check(d Device) error {
	actual := d.attribute(c.attribute)
	if actual == "" {
		return fmt.Errorf("it has no attribute %s", c.attribute)
	}
	if ok, err := c.holds(actual); err != nil {
		return fmt.Errorf("its %s is %s, which cannot be compared in %s: %w", c.attribute, actual, c, err)
	} else if !ok {
		return fmt.Errorf("its %s is %s, which fails %s", c.attribute, actual, c)
	}
	return nil
}

func (c Constraint) holds(actual string) (bool, error) {
	have, isNumber := parseQuantity(actual)
	switch c.op {
	case "":
		return false, errNoConstraint
	case "=", "!=", "in":
		equal := slices.ContainsFunc(c.values, func(value string) bool {
			want, _ := parseQuantity(value)
			return value == actual || have.sized && have == want
		})
		// 40960 may well mean 40GiB, so it is not known to differ from it.
		if !equal && isNumber && slices.ContainsFunc(c.values, func(value string) bool {
			want, ok := parseQuantity(value)
			return ok && have.sized != want.sized
		}) {
			return false, errOneUnit
		}
		return (c.op != "!=") == equal, nil
	case "~", "!~":
		// To path.Match, a slash is special.
		ok, _ := path.Match(strings.ReplaceAll(c.values[0], "/", "\x00"), strings.ReplaceAll(actual, "/", "\x00"))
		return ok == (c.op == "~"), nil
	}
	want, _ := parseQuantity(c.values[0])
	if !isNumber {
		return false, errors.New("it is not a number")
	} else if have.sized != want.sized {
		return false, errOneUnit
	}
	// The operator's characters are the outcomes that it accepts.
	return strings.Contains(c.op, string("<=>"[1+cmp.Compare(have.value, want.value)])), nil
}

// quantity is a number, or a size in bytes.
type quantity struct {
	value float64
	sized bool
}

// parseQuantity reads such as -1.5, 40GiB and 512 kB. Every match runs through it.
func parseQuantity(text string) (quantity, bool) {
	number := strings.TrimRight(text, "kKMGTPiB")
	unit, base := text[len(number):], 1000.0
	number = strings.TrimSuffix(number, " ")
	prefix, sized := strings.CutSuffix(unit, "B")
	if len(prefix) == 2 && prefix[1] == 'i' {
		prefix, base = prefix[:1], 1024
	}
	power := slices.Index([]string{"", "K", "M", "G", "T", "P"}, strings.Replace(prefix, "k", "K", 1))
	whole, fraction, dotted := strings.Cut(strings.TrimPrefix(number, "-"), ".")
	if power < 0 || unit != "" && !sized || !isDigits(whole) || dotted && !isDigits(fraction) {
		return quantity{}, false
	}
	value, err := strconv.ParseFloat(number, 64)
	for range power {
		value *= base
	}
	return quantity{value, sized}, err == nil
}

func isDigits(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// attribute returns "" for one that the device lacks.
func (d Device) attribute(name string) string {
	switch name {
	case "id":
		return d.ID
	case "numa":
		return cmp.Or(d.Topology.numa(), d.Attributes[name])
	case "group":
		return cmp.Or(d.Topology.Group, d.Attributes[name])
	default:
		return d.Attributes[name]
	}
}
