package api

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Request asks for devices of one class: those in IDs, which may be names, or else any
// Count of them, or else any one.
type Request struct {
	Class string   `json:"class"`
	Count *int     `json:"count,omitzero"`
	IDs   []string `json:"ids,omitempty"`
	// Where must all hold for each device.
	Where []Constraint `json:"where,omitempty"`
	// Prefer should hold. Each counts for more than all those after it, and for
	// more than how well the devices are connected.
	Prefer []Constraint `json:"prefer,omitempty"`
	// Same, if set, is an attribute that all the devices must have in common,
	// such as "numa" or "group". That includes the devices of the task's other
	// requests with the same attribute here.
	Same string `json:"same,omitzero"`
	// ReplugWait is how long the task may run on while one of these devices is
	// unplugged. Zero leaves that to the class, and by default an unplug fails the task.
	ReplugWait Duration `json:"replug_wait,omitzero"`
}

// Size is the number of devices that r asks for.
func (r Request) Size() int {
	if r.Count != nil {
		return *r.Count
	}
	return max(len(r.IDs), 1)
}

// ParseRequest reads the short form of a request: a class, an optional count,
// and any of a constraint, prefer:CONSTRAINT, same:ATTRIBUTE and wait:DURATION.
//
//	gpu:2,memory>=40GiB,prefer:model~*H100*,same:group
func ParseRequest(text string) (Request, error) {
	terms := splitTerms(text)
	class, count, counted := strings.Cut(terms[0], ":")
	r := Request{Class: strings.TrimSpace(class)}
	var err error
	if counted {
		n, notNumber := strconv.Atoi(strings.TrimSpace(count))
		r.Count = &n
		if notNumber != nil {
			err = fmt.Errorf("count: %q is not a whole number", count)
		}
	}
	for _, term := range terms[1:] {
		err = errors.Join(err, r.addTerm(term))
	}
	if err == nil {
		err = r.check(map[string]bool{})
	}
	if err != nil {
		return Request{}, fmt.Errorf("invalid request %q: %w", text, err)
	}
	return r, nil
}

func (r *Request) addTerm(term string) error {
	keyword, rest, _ := strings.Cut(term, ":")
	list := &r.Where
	rest = strings.TrimSpace(rest)
	switch {
	case keyword == "same" && (r.Same != "" || rest == ""):
		return errors.New("same: give one attribute, as in same:numa")
	case keyword == "same":
		r.Same = rest
		return nil
	case keyword == "wait":
		return r.ReplugWait.UnmarshalText([]byte(rest))
	case keyword == "prefer":
		list = &r.Prefer
		term = rest
	}
	constraint, err := ParseConstraint(term)
	*list = append(*list, constraint)
	return err
}

// splitTerms splits at each comma that is not inside brackets.
func splitTerms(text string) []string {
	var terms []string
	depth, start := 0, 0
	for i, c := range text {
		switch {
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			depth--
		case c == ',' && depth <= 0:
			terms = append(terms, strings.TrimSpace(text[start:i]))
			start = i + 1
		}
	}
	return append(terms, strings.TrimSpace(text[start:]))
}

func (r Request) check(named map[string]bool) error {
	switch {
	case r.Class == "":
		return errors.New("class: missing")
	case !ValidID(r.Class):
		return fmt.Errorf("class: %.80q is not a name: use only A-Za-z0-9._-", r.Class)
	case r.Size() < 1:
		return fmt.Errorf("count: %d is less than 1", r.Size())
	case r.Size() > MaxDevices:
		return fmt.Errorf("count: %d asked for, and the limit is %d", r.Size(), MaxDevices)
	case len(r.Where) > maxConstraints:
		return fmt.Errorf("where: %d given, and the limit is %d", len(r.Where), maxConstraints)
	case r.IDs != nil && len(r.IDs) == 0:
		return errors.New("ids: the list is empty; leave it out to take any")
	case r.IDs != nil && len(r.IDs) != r.Size():
		return fmt.Errorf("ids: %d named, but the request is for %d", len(r.IDs), r.Size())
	case len(r.Prefer) > maxPreferences:
		return fmt.Errorf("prefer: %d given, and the limit is %d", len(r.Prefer), maxPreferences)
	case slices.ContainsFunc(r.Where, Constraint.isZero):
		return fmt.Errorf("where: %w", errNoConstraint)
	case slices.ContainsFunc(r.Prefer, Constraint.isZero):
		return fmt.Errorf("prefer: %w", errNoConstraint)
	case r.Same != "" && !validAttribute(r.Same):
		return fmt.Errorf("same: %.80q cannot name an attribute", r.Same)
	case r.ReplugWait < 0:
		return fmt.Errorf("replug_wait: %s is negative", time.Duration(r.ReplugWait))
	}
	for _, id := range r.IDs {
		if !ValidID(id) {
			return fmt.Errorf("ids: %.80q is not a device id: use only A-Za-z0-9._-", id)
		}
		if named[id] {
			return fmt.Errorf("ids: %.80q is named twice", id)
		}
		named[id] = true
	}
	return nil
}
