package jobs

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// EnvArrayIndex is the variable in which a point of an array finds its index.
const EnvArrayIndex = "HOTBAY_ARRAY_INDEX"

const (
	maxPoints = 100_000
	maxRanges = 1000
	maxIndex  = 1_000_000_000
)

// Array says which points a request is run for. Its text is that of sbatch --array,
// such as 1-200%10 or 3,7,20-40:5.
//
// The points have the ids that follow the array's own, in the order of their indexes.
type Array struct {
	ranges []indexRange
	// throttle is 0 for none.
	throttle int
}

type indexRange struct{ first, last, step int }

func (r indexRange) size() int { return (r.last-r.first)/r.step + 1 }

// ParseArray reads the text of an array.
func ParseArray(text string) (*Array, error) {
	a := new(Array)
	if err := a.UnmarshalText([]byte(text)); err != nil {
		return nil, err
	}
	return a, nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (a *Array) UnmarshalText(text []byte) error {
	list, throttle, throttled := strings.Cut(string(text), "%")
	if strings.Count(list, ",") >= maxRanges {
		return fmt.Errorf("an array may list at most %d ranges", maxRanges)
	}
	var parsed Array
	if throttled {
		var ok bool
		if parsed.throttle, ok = parseIndex(throttle); !ok || parsed.throttle == 0 {
			return fmt.Errorf("expected a number from 1 after the %%, got %.20q", throttle)
		}
	}
	previous, size := -1, 0
	for part := range strings.SplitSeq(list, ",") {
		r, ok := parseRange(part)
		if !ok {
			return fmt.Errorf("expected indexes from 0 to %d, as in 1-200, 1-200%%10 or 3,7,20-40:5, got %.40q", maxIndex, part)
		}
		if r.first <= previous || r.last < r.first {
			return errors.New("the indexes of an array must go up")
		}
		if size += r.size(); size > maxPoints {
			return fmt.Errorf("an array may have at most %d points", maxPoints)
		}
		previous = r.last
		parsed.ranges = append(parsed.ranges, r)
	}
	*a = parsed
	return nil
}

func parseIndex(text string) (int, bool) {
	n, err := strconv.ParseUint(text, 10, 31)
	return int(n), err == nil && n <= maxIndex
}

func parseRange(text string) (indexRange, bool) {
	first, rest, isRange := strings.Cut(text, "-")
	last, step, hasStep := strings.Cut(rest, ":")
	if !isRange {
		last = first
	}
	if !hasStep {
		step = "1"
	}
	from, fromOK := parseIndex(first)
	to, toOK := parseIndex(last)
	by, byOK := parseIndex(step)
	return indexRange{from, to, by}, fromOK && toOK && byOK && by > 0
}

// MarshalText implements [encoding.TextMarshaler].
func (a Array) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

func (a Array) String() string {
	parts := make([]string, len(a.ranges))
	for i, r := range a.ranges {
		parts[i] = strconv.Itoa(r.first)
		if r.last != r.first {
			parts[i] += fmt.Sprint("-", r.last)
		}
		if r.last != r.first && r.step != 1 {
			parts[i] += fmt.Sprint(":", r.step)
		}
	}
	text := strings.Join(parts, ",")
	if a.throttle > 0 {
		text += fmt.Sprint("%", a.throttle)
	}
	return text
}

// Size is the number of points.
func (a Array) Size() (n int) {
	for _, r := range a.ranges {
		n += r.size()
	}
	return n
}

// Throttle is how many points may run at once.
func (a Array) Throttle() int {
	if a.throttle == 0 {
		return maxPoints
	}
	return a.throttle
}

// Index is that of the nth point, counted from 0, or -1 if there is none.
func (a Array) Index(n int) int {
	for _, r := range a.ranges {
		if n < r.size() {
			return r.first + n*r.step
		}
		n -= r.size()
	}
	return -1
}

// Point says which job of an array a job is.
type Point struct {
	Array ID  `json:"array"`
	Index int `json:"index"`
}

// Progress counts the points of an array. The other fields add up to Total.
type Progress struct {
	Total   int `json:"total"`
	Waiting int `json:"waiting"`
	// Running includes those that are starting.
	Running  int `json:"running"`
	Finished int `json:"finished"`
	Failed   int `json:"failed"`
	Killed   int `json:"killed"`
}

// Ended is the number of points that have.
func (p Progress) Ended() int { return p.Finished + p.Failed + p.Killed }

// String is like "120 of 200 finished, 2 failed, 10 running, 68 waiting".
func (p Progress) String() string {
	text := fmt.Sprintf("%d of %d finished", p.Finished, p.Total)
	for _, other := range []struct {
		count int
		state State
	}{{p.Failed, Failed}, {p.Killed, Killed}, {p.Running, Running}, {p.Waiting, Waiting}} {
		if other.count > 0 {
			text += fmt.Sprintf(", %d %s", other.count, other.state)
		}
	}
	return text
}
