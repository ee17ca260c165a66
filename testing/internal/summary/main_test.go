package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestSummarize(t *testing.T) {
	const (
		begin = `{"Action":"start","Package":"p"}` + "\n" + `{"Action":"pass","Package":"p","Test":"TestA"}` + "\n"
		log   = `{"Action":"output","Package":"p","Test":"TestB","Output":"    b_test.go:7: the reason\n"}` + "\n"
		skip  = log + `{"Action":"skip","Package":"p","Test":"TestB"}` + "\n"
		pass  = `{"Action":"pass","Package":"p"}`
		fail  = `{"Action":"fail","Package":"p"}`
	)
	for name, c := range map[string]struct {
		input, maySkip, want string
		ok                   bool
	}{
		"an allowed skip":  {begin + skip + pass, "", "skipped TestB: the reason\n1 passed, 0 failed, 1 skipped\n", true},
		"a forbidden skip": {begin + skip + pass, "^TestMesos", "NOT ALLOWED", false},
		"a failure":        {begin + log + `{"Action":"fail","Package":"p","Test":"TestB"}` + "\n" + fail, "", "the reason\n1 passed, 1 failed", false},
		"a crash":          {begin + log + fail, "", "the reason", false},
		"cut short":        {begin, "", "1 passed", false},
		"no test":          {"go: no such module\n", "", "no such module", false},
	} {
		var out strings.Builder
		if ok := summarize(strings.NewReader(c.input), &out, regexp.MustCompile(c.maySkip)); ok != c.ok || !strings.Contains(out.String(), c.want) {
			t.Errorf("%s: got %t and %q", name, ok, out.String())
		}
	}
}
