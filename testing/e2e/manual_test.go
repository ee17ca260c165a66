package e2e

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/scheduler"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

// example returns the first group of the pattern in a page of the manual.
func example(t *testing.T, page, pattern string) string {
	t.Helper()
	match := regexp.MustCompile("(?s)" + pattern).FindStringSubmatch(readFile("../../" + page))
	if match == nil {
		t.Fatalf("%s has nothing like %s", page, pattern)
	}
	return match[1]
}

func TestTheManualsRawJSON(t *testing.T)      { rawJSON(t, fakeLab(t, fakemaster.Options{})) }
func TestMesosTheManualsRawJSON(t *testing.T) { rawJSON(t, realLab(t)) }

func rawJSON(t *testing.T, l *lab) {
	text := example(t, "docs/reference/frameworks.md", "```json\n(\\{\"type\":\"ACCEPT\".*?)```")
	card, b := l.plainNode("only").plug(1), l.buy()
	b.locked(func() {
		b.wish = func(offer mesos.Offer) []wire.Operation {
			var call wire.Call
			filled := strings.NewReplacer("FRAMEWORK", b.id.Value, "AGENT", offer.AgentID.Value, "/usr/bin", binDir, `"value":64`, `"value":256`).Replace(text)
			if err := json.Unmarshal([]byte(filled), &call); err != nil {
				t.Error(err)
				return nil
			}
			return call.Accept.Operations
		}
	})
	b.until("a report has the card", func() bool {
		report, _ := api.ParseReport(b.statuses["capacity"].Data)
		return len(report.Devices) == 1 && report.Devices[0].ID == card.ID
	})
}

func TestTheManualsJobs(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	n, s := l.plainNode("only"), l.schedule("lab")
	card := n.plug(1)
	for _, page := range []string{"README.md", "docs/reference/install.md"} {
		out, _ := output(t, s.hotbay(runArgs("--device card", example(t, page, `\nhotbay run --device card -- sh -c '(.*?)'`))...), 0)
		wantIn(t, out, card.ID)
	}

	cmd := n.hotbay("fake-agent")
	cmd.Stdin = strings.NewReader(example(t, "docs/reference/install.md", "<<'END'\n(.*?)END"))
	out, _ := output(t, cmd, 0)
	wantIn(t, out, "TASK_FINISHED", "/"+card.ID+"/")
}
