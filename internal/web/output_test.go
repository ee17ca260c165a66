package web

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func TestATailEndsWhereTheFileDoesAndReadsLittle(t *testing.T) {
	for _, lines := range []int{0, 1, 4000, 5000, 9000, 20_000, 1_000_000} {
		var file bytes.Buffer
		var end tail
		for range 2 {
			for range lines {
				fmt.Fprintf(&file, "at %09d\n", file.Len())
			}
			reads := 0
			must(t, end.catchUp(func(offset int64) ([]byte, error) {
				reads++
				return file.Bytes()[min(int(offset), file.Len()):min(int(offset)+64<<10, file.Len())], nil
			}))
			text := end.text()
			if reads > 30 || !strings.HasSuffix(file.String(), text) || len(text) < min(file.Len(), tailSize-13) || lines > 0 && !strings.HasPrefix(text, "at ") {
				t.Errorf("%d bytes: %d reads gave %d: %.40q", file.Len(), reads, len(text), text)
			}
		}
	}
}

func TestOutputIsShownAsATerminalWouldLeaveIt(t *testing.T) {
	end := tail{data: []byte("\x1b[1;31mred\x1b[0m\r\n10%\r50%\r100%\n\x1b]0;title\a\xff\n")}
	if got, want := end.text(), "red\n100%\n\uFFFD\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
