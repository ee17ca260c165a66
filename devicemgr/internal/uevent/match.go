package uevent

import (
	"path"
	"strings"
)

// udevSyntax turns a udev pattern into one for path.Match, for which a slash
// is special.
var udevSyntax = strings.NewReplacer("[!", "[^", "/", "\x00")

// Match reports whether value matches a pattern as in udev's rules.
func Match(pattern, value string) (matched bool, err error) {
	for alternative := range strings.SplitSeq(pattern, "|") {
		ok, err := path.Match(udevSyntax.Replace(strings.TrimSpace(alternative)), strings.ReplaceAll(value, "/", "\x00"))
		if err != nil {
			return false, err
		}
		matched = matched || ok
	}
	return matched, nil
}
