package archive

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"testing"
)

func TestAListHasOneFolderAndNoContent(t *testing.T) {
	const large = 1 << 20
	root, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	if err := errors.Join(root.WriteFile("large", make([]byte, large), 0o644), root.Mkdir("logs", 0o755), root.WriteFile("logs/a", nil, 0o644)); err != nil {
		t.Fatal(err)
	}
	for _, senderKnowsList := range []bool{true, false} {
		var sent bytes.Buffer
		selection := Selection{Patterns: []Path{"*"}, List: senderKnowsList}
		if err := WriteAll(&sent, func(visit func(Item) error) error { return selection.Walk(root, new(Failures), visit) }); err != nil {
			t.Fatal(err)
		} else if senderKnowsList && sent.Len() >= large {
			t.Errorf("%d bytes were sent", sent.Len())
		}
		sizes := map[Path]int64{}
		err := ReadList(&sent, func(e Entry) bool {
			sizes[e.Name] = e.Size
			return true
		})
		if err != nil || !maps.Equal(sizes, map[Path]int64{"large": large, "logs": 0}) {
			t.Errorf("got %v and %v", sizes, err)
		}
	}
}
