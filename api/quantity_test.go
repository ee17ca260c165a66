package api

import (
	"regexp"
	"testing"
)

func FuzzQuantity(f *testing.F) {
	for _, seed := range []string{"40GiB", "-1.5 kB", "7", "7 ", "1B", "1iB", "1Gi", "1.", ".5", "1e3", "0x10", "1KKB", "1  B", "B", "--1"} {
		f.Add(seed)
	}
	grammar := regexp.MustCompile(`^-?\d+(?:\.\d+)? ?([kKMGTP]i?B|B)?$`)
	f.Fuzz(func(t *testing.T, text string) {
		parts := grammar.FindStringSubmatch(text)
		if q, ok := parseQuantity(text); len(text) < 300 && (ok != (parts != nil) || ok && q.Unit != "" != (parts[1] != "")) {
			t.Errorf("%q gives %+v, %t", text, q, ok)
		}
	})
}
