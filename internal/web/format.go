package web

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// when is a time of day in the scheduler's zone, with its date unless that is today's.
func when(t time.Time) string {
	switch t, now := t.Local(), time.Now(); {
	case t.IsZero():
		return ""
	case t.Year() != now.Year():
		return t.Format("2 Jan 2006 15:04")
	case t.YearDay() != now.YearDay():
		return t.Format("2 Jan 15:04")
	default:
		return t.Format("15:04")
	}
}

func zone() string { return time.Now().Format("MST") }

// span has at most two units.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	two := func(large time.Duration, largeName string, small time.Duration, smallName string) string {
		text := fmt.Sprint(int64(d/large), " ", largeName)
		if rest := int64(d % large / small); rest > 0 {
			text += fmt.Sprint(" ", rest, " ", smallName)
		}
		return text
	}
	switch {
	case d < time.Minute:
		return fmt.Sprint(int64(max(d, 0)/time.Second), " s")
	case d < time.Hour:
		return fmt.Sprint(int64(d/time.Minute), " min")
	case d < day:
		return two(time.Hour, "h", time.Minute, "min")
	default:
		return two(day, "d", time.Hour, "h")
	}
}

// roughly is for a span that runs on. It has no seconds, which would be stale at once.
func roughly(d time.Duration) string {
	if d < time.Minute {
		return "< 1 min"
	}
	return span(d.Round(time.Minute))
}

// count puts commas between the thousands.
func count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return count(n) + " " + noun + "s"
}

func byteSize(n int64) string {
	value, unit := float64(n), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if value >= 1024 {
			value, unit = value/1024, larger
		}
	}
	return strconv.FormatFloat(math.Round(value*10)/10, 'f', -1, 64) + " " + unit
}

func mebibytes(n float64) string { return byteSize(int64(n * (1 << 20))) }

// hours has fewer decimals as it grows.
func hours(n float64) string {
	switch {
	case n >= 100:
		return count(int(math.Round(n)))
	case n >= 1:
		return strconv.FormatFloat(math.Round(n*10)/10, 'f', -1, 64)
	case n > 0 && n < 0.005:
		return "< 0.01"
	default:
		return strconv.FormatFloat(math.Round(n*100)/100, 'f', -1, 64)
	}
}

// percent is for a length in a drawing.
func percent(part, whole float64) string {
	if whole <= 0 {
		return "0%"
	}
	return fmt.Sprintf("%.2f%%", 100*min(max(part/whole, 0), 1))
}

// sentence makes one of an error's message, or of a reason.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if text == "" {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}

// shellWord quotes a word if a shell needs that, so that a command is safe to paste.
func shellWord(word string) string {
	special := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:,=+@%", r)
	}
	if word != "" && !strings.ContainsFunc(word, special) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func shellWords(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = shellWord(word)
	}
	return strings.Join(quoted, " ")
}

// compareNames goes by the number at a name's end, so that card-9 comes before card-10.
func compareNames(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(cmp.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}
