package ledger

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The files have every field of version 1, so none can be renamed or dropped unnoticed.
func TestVersion1IsReadAndWrittenWhole(t *testing.T) {
	for _, name := range []string{"claims.json", twinsFile, keptFile} {
		golden, copied := filepath.Join("testdata/v1", name), filepath.Join(t.TempDir(), name)
		doc, err := read(golden)
		if err == nil {
			err = new(Ledger).write(copied, doc)
		}
		want, _ := os.ReadFile(golden)
		if got, _ := os.ReadFile(copied); err != nil || string(got) != strings.TrimSpace(string(want)) {
			t.Errorf("%v\n got %s\nwant %s", err, got, want)
		}
	}
}
