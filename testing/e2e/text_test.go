package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

// awkward would each mean something in a path, a list, a Mesos resource, a log or a terminal.
var awkward = []string{"../../up", "one,two", "{a};cpus:9", "line\nforged", "\x1b[2Jblank", "$(id) `id`"}

// wantInert checks what a person is shown.
func wantInert(t *testing.T, what, text string) {
	t.Helper()
	if strings.Contains(text, "\nforged") || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
		t.Errorf("%s would act on a terminal, or has a line that is not ours: %q", what, text)
	}
}

// wantOnlyText checks a host that has one device of class card for each awkward text.
func wantOnlyText(t *testing.T, h *host) {
	a, count := h.start(), len(awkward)
	a.until("all are free", func(h *testbed.Heard) bool { return len(h.Capacity.Devices) == count })
	a.run(task("job", obedient, api.Request{Class: "card", Count: &count}))
	ids, nodes := strings.Split(a.ask("job", "echo $HOTBAY_DEVICES"), ","), strings.Split(a.ask("job", "echo $HOTBAY_DEVICE_NODES"), ",")
	if len(ids) != count || len(nodes) != count {
		t.Fatalf("the task has the ids %q and the nodes %q", ids, nodes)
	}
	for i, id := range ids {
		if !api.ValidID(id) || nodes[i] != filepath.Clean(nodes[i]) || !strings.HasPrefix(nodes[i], h.path("run")) || filepath.Base(filepath.Dir(nodes[i])) != id {
			t.Errorf("the id %q has the node %q", id, nodes[i])
		}
		a.opens("job", nodes[i])
	}
	for _, args := range [][]string{{"discover"}, {"discover", "--trace"}, {"devices"}, {"explain", "card"}} {
		out, _ := h.hotbay(args...).CombinedOutput() // nothing is free to be explained
		wantIn(t, string(out), ids[0])
		wantInert(t, fmt.Sprint(args), string(out))
	}
	wantInert(t, "the log", readFile(filepath.Join(a.Sandbox(), "stderr")))
}

func TestASerialNumberStaysText(t *testing.T) {
	confinedModes(t)
	h := inBest(t)
	for i, text := range awkward {
		must(t, os.WriteFile(filepath.Join("/sys/class/macvtap", filepath.Base(h.plug(byte(i+1)).Node), "device/ifalias"), []byte(text), 0))
	}
	h.writeConfig("classes:\n  card:\n    " + strings.Replace(h.rack.Class(), "serial: address", "serial: ifalias", 1))
	wantOnlyText(t, h)
}

func TestAFileNameStaysText(t *testing.T) {
	h := inBest(t)
	must(t, os.Mkdir(h.path("links"), 0o755))
	for i, text := range awkward {
		must(t, os.Symlink(h.plug(byte(i+1)).Node, h.path("links/x"+strings.ReplaceAll(text, "/", `\`))))
	}
	h.writeConfig(fmt.Sprintf("classes: {card: {glob: %q}}", h.path("links/*")))
	wantOnlyText(t, h)
}

func TestAPluginsWordsStayText(t *testing.T) {
	h := inBest(t)
	says := func(device api.Item) (shown string) {
		data, _ := json.Marshal(api.Inventory{Version: api.Version, Devices: []api.Item{device}})
		must(t, os.WriteFile(h.path("answer"), data, 0o644))
		out, _ := h.hotbay("discover").CombinedOutput() // a problem fails it
		wantInert(t, "the table", string(out))
		return string(out)
	}
	h.plugins("exec: " + h.script("p", "cat "+h.path("answer")))
	for _, text := range awkward {
		wantIn(t, says(api.Item{ID: text, Class: "card"}), "devices[0].id")
		wantIn(t, says(api.Item{ID: "d", Class: text}), "devices[0].class")
		wantIn(t, says(api.Item{ID: "d", Class: "card", Unhealthy: text, Attributes: map[string]string{"model": text}}), "unhealthy", text[len(text)-2:])
	}
}

func TestATaskIDStaysText(t *testing.T) {
	h := inBest(t)
	h.plug(1)
	a := h.start()
	for _, id := range append(awkward, "..") {
		a.launch(task(id, "echo ran; "+forever, anyCard))
		if strings.Contains(id, "..") {
			a.ends(id, mesos.TaskError, api.CauseInvalidSpec, "cannot name a folder")
			continue
		}
		a.prints(id, "ran\n")
		out, _ := output(t, h.hotbay("devices"), 0)
		wantIn(t, out, "claimed")
		wantInert(t, "the table", out)
		a.kill(id)
	}
	wantInert(t, "the log", readFile(filepath.Join(a.Sandbox(), "stderr")))
}

func TestAJobsNameAndCommandStayText(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	l.plainNode("only")
	s := l.schedule("lab")
	for _, text := range awkward {
		job := s.reaches(s.detach(s.hotbay("run", "--detach", "--json", "--name", text, "--env", "TEXT="+text, "--", "printenv", "TEXT")), jobs.Finished)
		out, _ := output(t, s.hotbay("logs", fmt.Sprint(job.ID)), 0)
		wantEqual(t, "its variable", out, text+"\n")
		_, message := output(t, s.hotbay("run", "--", text), 127)
		wantInert(t, "the message", message)
	}
	table, _ := output(t, s.hotbay("jobs", "--all"), 0)
	wantEqual(t, "lines", strings.Count(table, "\n"), 1+2*len(awkward))
	wantInert(t, "the table", table)
	wantInert(t, "the log", readFile(s.log))
}
