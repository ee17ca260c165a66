package api

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/internal/leaf/size"
)

// Amount is how much a host has of a resource. In JSON it is a number, or for
// ranges a string such as "[31000-32000]".
type Amount struct {
	Value float64
	// Ranges, if not nil, stands in place of Value.
	Ranges []Range
}

// Range includes both its ends.
type Range struct {
	Begin, End uint64
}

var (
	numberSyntax = syntax(`^\d*\.?\d+(?:[eE][+-]?\d+)?$`)
	rangeSyntax  = syntax(`^(\d{1,18}) *- *(\d{1,18})$`)
)

func parseAmount(text string) (Amount, error) {
	bad := fmt.Errorf("%.40q is neither a number from 0 up nor ranges such as [31000-32000]", text)
	if numberSyntax().MatchString(text) {
		value, err := strconv.ParseFloat(text, 64)
		if err != nil || value > maxAmount {
			return Amount{}, fmt.Errorf("%.40q is too large: the limit is %g", text, maxAmount)
		}
		return Amount{Value: value}, nil
	}
	if s, _ := size.Parse(text); s.Unit != "" {
		return Amount{}, fmt.Errorf("%.40q has a unit: give a bare number, which for mem and disk is MiB", text)
	} else if strings.Count(text, ",") >= maxRanges {
		return Amount{}, fmt.Errorf("too many ranges: the limit is %d", maxRanges)
	}
	items, ok := listIn(text, "[", "]")
	if !ok {
		return Amount{}, bad
	}
	a := Amount{Ranges: []Range{}}
	for _, item := range items {
		ends := rangeSyntax().FindStringSubmatch(item)
		if ends == nil {
			return Amount{}, bad
		}
		begin, _ := strconv.ParseUint(ends[1], 10, 64)
		end, _ := strconv.ParseUint(ends[2], 10, 64)
		if begin > end {
			return Amount{}, bad
		}
		a.Ranges = append(a.Ranges, Range{begin, end})
	}
	return a, nil
}

// listIn returns the comma-separated items between two brackets.
func listIn(text, open, end string) (items []string, ok bool) {
	text, opened := strings.CutPrefix(text, open)
	text, closed := strings.CutSuffix(text, end)
	if strings.TrimSpace(text) != "" {
		items = splitTerms(text)
	}
	return items, opened && closed
}

// String is Mesos' text form, with its three decimals.
func (a Amount) String() string {
	if a.Ranges == nil {
		return strconv.FormatFloat(math.Round(a.Value*1000)/1000, 'f', -1, 64)
	}
	items := make([]string, len(a.Ranges))
	for i, r := range a.Ranges {
		items[i] = fmt.Sprintf("%d-%d", r.Begin, r.End)
	}
	return "[" + strings.Join(items, ",") + "]"
}

// Equal reports whether Mesos would take the two for the same.
func (a Amount) Equal(b Amount) bool { return a.String() == b.String() }

// MarshalJSON implements [json.Marshaler].
func (a Amount) MarshalJSON() ([]byte, error) {
	if a.Ranges == nil {
		return []byte(a.String()), nil
	}
	return json.Marshal(a.String())
}

// UnmarshalJSON implements [json.Unmarshaler].
func (a *Amount) UnmarshalJSON(data []byte) (err error) {
	*a, err = parseAmount(strings.Trim(string(data), `"`))
	return err
}
