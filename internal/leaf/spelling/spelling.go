// Package spelling finds what a mistyped word was meant to be.
package spelling

import "strings"

// Suggest returns such as "did you mean count? " if word is a typo of one of
// the choices, and else "". Of those that are equally near, it takes the first.
func Suggest(word string, choices []string) string {
	word = plain(word)
	best, least := "", 3
	for _, choice := range choices {
		// Any short word is within two typos of another.
		if allowed := min(1+len(choice)/6, least-1); len(word) <= len(choice)+allowed {
			if n := typos(word, plain(choice)); n <= allowed {
				best, least = choice, n
			}
		}
	}
	if best == "" {
		return ""
	}
	return "did you mean " + best + "? "
}

// plain drops what is no part of the spelling, so that runDir is run_dir.
func plain(word string) string {
	return strings.ToLower(strings.Join(strings.FieldsFunc(word, func(c rune) bool { return strings.ContainsRune("_- \u00a0", c) }), ""))
}

// typos counts the letters that were added, dropped, changed or swapped.
func typos(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-2][j-2], d[i-1][j], d[i][j-1])
			default:
				d[i][j] = 1 + min(d[i-1][j-1], d[i-1][j], d[i][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
