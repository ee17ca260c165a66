package jobcmd

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestEscapes(t *testing.T) {
	for keys, want := range map[string]string{
		"~.rest": "", "ls\r~.rest": "ls\r", "a~.b": "a~.b", "~~.x": "~.x", "~/bin\r": "~/bin\r", "~\r~.rest": "~\r",
	} {
		for _, from := range []io.Reader{strings.NewReader(keys), iotest.OneByteReader(strings.NewReader(keys))} {
			if got, err := io.ReadAll(&escapeFilter{from: from, lineStart: true}); string(got) != want || !errors.Is(err, errDetached) {
				t.Errorf("%q gives %q and %v, want %q", keys, got, err, want)
			}
		}
	}
}

func TestEachByteIsPrintedOnce(t *testing.T) {
	var out strings.Builder
	p := printer{to: &out}
	for _, part := range [][2]int{{0, 3}, {1, 2}, {2, 5}, {0, 5}, {5, 6}} {
		if n, err := p.WriteAt([]byte("abcdef"[part[0]:part[1]]), int64(part[0])); n != part[1]-part[0] || err != nil {
			t.Fatal(n, err)
		}
	}
	if out.String() != "abcdef" {
		t.Errorf("got %q", &out)
	}
}
