package devcmd

import (
	"io"
	"strings"
	"testing"
	"unicode/utf16"
)

func TestScriptsAsPeopleSaveThem(t *testing.T) {
	const clean = "# a pause\nsleep 1ms\n\nwait job TASK_RUNNING\n"
	const lastLine = `line 4: no task "job" has been launched`
	crlf := "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")
	var wide []byte
	for _, unit := range utf16.Encode([]rune(crlf)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for text, want := range map[string]string{
		clean: lastLine, crlf: lastLine, string(wide): lastLine,
		strings.Replace(clean, "sleep 1ms", "\tSleep  0.001secs ", 1): lastLine,

		string(wide[2:]):                      "line 1: it has a NUL",
		strings.ReplaceAll(clean, "\n", "\r"): "line 1: it has a NUL or a lone CR",
		"lanuch job {}":                       "did you mean launch?",
		"sleep 2":                             `"2" is not a duration`,
		`task {"taskId":{"value":"a"}}`:       "did you mean task_id?",
		`task {"data":"e30=","check":{}} {}`:  "not JSON",
		`group {"tasks":[{"data":"{}"}]}`:     "tasks[0].data: illegal base64",
		strings.Repeat("#", maxScriptLine+1):  "line 1 is too long: the limit is 32 MiB",
	} {
		s := script{out: io.Discard, errOut: io.Discard}
		if err := s.run(t.Context(), strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}
