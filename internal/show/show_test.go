package show

import (
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
)

func TestATableShowsAnyTextHarmlessly(t *testing.T) {
	var got strings.Builder
	err := Table(&got, [][]string{{"ID", "SERIAL", "TASK"}, {"a", "\x1b[2J\tb\nc", ""}})
	if want := "ID  SERIAL    TASK\na   \ufffd[2J b c  -\n"; err != nil || got.String() != want {
		t.Errorf("got %q and %v, want %q", got.String(), err, want)
	}
}

func TestJoinedProblemsStayApart(t *testing.T) {
	if got := Problem(api.Problem{Source: "own container", Message: "one\ntwo"}); got != "own container: one; two" {
		t.Errorf("got %q", got)
	}
}
