package size

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]Size{
		"7": {7, "7", ""}, "-1.5": {-1.5, "-1.5", ""}, "3b": {3, "3", "B"}, "2 KB": {2000, "2", "kB"}, "1.5mib": {3 << 19, "1.5", "MiB"},
		"4G": {4 << 30, "4", "GiB"}, "4gi": {4 << 30, "4", "GiB"}, "4GB": {4e9, "4", "GB"}, "1P": {1 << 50, "1", "PiB"},
		"": {}, "G": {}, "1iB": {}, "1GG": {}, "1GiBB": {}, "1  G": {}, "1.": {}, ".5": {}, "1,5G": {}, "1e3": {}, "0x10": {}, "--1": {}, "1E": {},
	} {
		if got, ok := Parse(text); got != want || ok != (want != Size{}) {
			t.Errorf("%q: got %+v, %t", text, got, ok)
		}
	}
}
