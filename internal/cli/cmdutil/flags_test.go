package cmdutil

import "testing"

func TestMemorySizes(t *testing.T) {
	for text, want := range map[string]float64{
		"512": 512, "4G": 4096, "4g": 4096, "4Gi": 4096, "1.5 GiB": 1536, "4GB": 4e9 / (1 << 20), "2048KiB": 2, "1T": 1 << 20,
		"": 0, "-1": 0, "4B": 0, "1,5G": 0, "1e3": 0,
	} {
		if got, err := ParseMemory(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %g, %v", text, got, err)
		}
	}
}
