package api

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/internal/leaf/size"
)

// Constraint is a test of one attribute of a device. JSON carries it as text:
//
//	vendor=nvidia       vendor!=amd
//	memory>=40GiB       also <, <= and >
//	model~*A100*        a shell pattern; !~ is its opposite
//	arch in (Ampere, Hopper)
//
// Besides its own attributes, a device has "id", "name", "numa" and "group". Its name also
// counts as its id. One that lacks the attribute meets no constraint on it. Sizes are
// compared by value. All else is text to = and in, so that 0403 does not equal 403.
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
		c.op = "in"
		c.values = splitTerms(parts[4])
		if slices.Contains(c.values, "") {
			return Constraint{}, fmt.Errorf("%.80q has an empty item", text)
		}
	case "~", "!~":
		if _, err := path.Match(parts[3], ""); err != nil {
			return Constraint{}, fmt.Errorf("%.80q: %w", text, err)
		}
	case "<", "<=", ">", ">=":
		bound, ok := size.Parse(parts[3])
		if !ok {
			return Constraint{}, fmt.Errorf("%.80q: %s needs a number, or a size such as 40GiB or 40GB", text, c.op)
		}
		// Earlier releases read only the standard spelling, so 4G travels as 4GiB.
		if _, standard := parseQuantity(parts[3]); !standard {
			c.values[0] = bound.Number + bound.Unit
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
	if c.attribute == "id" {
		actual = d.NameOrID()
	}
	if ok, err := c.holdsFor(d); err != nil {
		return fmt.Errorf("its %s is %s, which cannot be compared in %s: %w", c.attribute, actual, c, err)
	} else if !ok {
		return fmt.Errorf("its %s is %s, which fails %s", c.attribute, actual, c)
	}
	return nil
}

// holdsFor is Check without the words.
func (c Constraint) holdsFor(d Device) (bool, error) {
	actual := d.attribute(c.attribute)
	if actual == "" {
		return false, nil
	}
	ok, err := c.matches(actual)
	// The name can meet a constraint that the id fails, and fail one that excludes.
	if excludes := strings.HasPrefix(c.op, "!"); c.attribute == "id" && d.Name != "" && ok == excludes {
		return c.matches(d.Name)
	}
	return ok, err
}

func (c Constraint) matches(actual string) (bool, error) {
	switch c.op {
	case "":
		return false, errNoConstraint
	case "=", "!=", "in":
		found, err := isAmong(actual, c.values)
		return err == nil && found == (c.op != "!="), err
	case "~", "!~":
		// To path.Match, a slash is special.
		ok, _ := path.Match(strings.ReplaceAll(c.values[0], "/", "\x00"), strings.ReplaceAll(actual, "/", "\x00"))
		return ok == (c.op == "~"), nil
	}
	want, _ := size.Parse(c.values[0])
	have, isNumber := size.Parse(actual)
	if !isNumber {
		return false, errors.New("it is not a number")
	} else if (have.Unit == "") != (want.Unit == "") {
		return false, errOneUnit
	}
	// The operator's characters are the outcomes that it accepts.
	return strings.Contains(c.op, string("<=>"[1+cmp.Compare(have.Value, want.Value)])), nil
}

// isAmong compares sizes by value, and all else as text.
func isAmong(actual string, values []string) (bool, error) {
	have, isNumber := parseQuantity(actual)
	var err error
	for _, value := range values {
		want, ok := parseQuantity(value)
		if value == actual || have.Unit != "" && want.Unit != "" && have.Value == want.Value {
			return true, nil
		}
		// 40960 may well mean 40GiB, so it is not known to differ from it.
		if isNumber && ok && (have.Unit == "") != (want.Unit == "") {
			err = errOneUnit
		}
	}
	return false, err
}

// parseQuantity is for text that need not be a size at all, such as 5G. So it takes
// a unit only in its standard spelling, or as KB or kiB, as earlier releases do.
func parseQuantity(text string) (size.Size, bool) {
	s, ok := size.Parse(text)
	if !ok || !strings.HasSuffix(text, s.Unit) && !strings.HasSuffix(text, "KB") && !strings.HasSuffix(text, "kiB") {
		return size.Size{}, false
	}
	return s, true
}

// attribute returns "" for one that the device lacks.
func (d Device) attribute(name string) string {
	switch name {
	case "id":
		return d.ID
	case "name":
		return cmp.Or(d.Name, d.Attributes[name])
	case "numa":
		return cmp.Or(d.Topology.numa(), d.Attributes[name])
	case "group":
		return cmp.Or(d.Topology.Group, d.Attributes[name])
	default:
		return d.Attributes[name]
	}
}
