package e2e

import (
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

var record = flag.Bool("record", false, "rewrite the output in the guides with what their commands print")

// A guide's steps are its files, its console sessions, and what its reader does by hand.
var (
	guideStep = regexp.MustCompile("(?ms)`(?P<path>[^` \n]+)`:\n\n```(?:yaml|sh)\n(?P<content>.*?)^```" +
		"|^```console\n(?P<session>.*?)^```" +
		"|^<!-- test: (?P<action>[^\n]*) -->")
	prompt = regexp.MustCompile(`(?m)^(\w*)\$ (.*)\n`)

	// A query changes nothing, so it is repeated until it shows what the page does.
	query  = regexp.MustCompile(`^(sudo )?(squeue|hotbay (devices|jobs|logs|nodes|top|usage|explain|reserve list))\b`)
	server = regexp.MustCompile(`^sudo hotbay (up|scheduler)\b`)
	// Whether a remark is printed depends on timing, so a page may leave it out.
	remark = regexp.MustCompile(`^(hotbay: |time=)`)
	// volatile matches dates, times, durations, measurements, attempts, ports and device numbers.
	volatile = regexp.MustCompile(`\d{4}-\d\d-\d\d|\b[A-Z][a-z]{2} +\d+ \d\d:\d\d|\d\d:\d\d(:\d\d)?|\b(\d+(\.\d+)?(ms|s|m|h))+\b|` +
		`job-\d+\.\d+|\b\d+(\.\d+)? ?[KMG]iB|127\.0\.0\.1:\d+|<?\b\d+\.\d\d\b|\b\d+, \d+ `)
)

// guide follows a page of the manual on a machine, as its reader would.
type guide struct {
	*machine
	// standIns are pairs of the page's text and the test's, for files and commands.
	standIns []string
	// moreConfig is added to the host's config.
	moreConfig string
	// actions are what the page's comments name, such as pulling a card.
	actions map[string]func()
}

func (g guide) follow(page string) {
	t, path := g.t, "../../docs/"+page
	t.Helper()
	var sessions int
	recorded := guideStep.ReplaceAllStringFunc(readFile(path), func(step string) string {
		match := guideStep.FindStringSubmatch(step)
		part := func(name string) string { return match[guideStep.SubexpIndex(name)] }
		switch {
		case part("path") == machineConfig:
			g.write(machineConfig, g.adapt(part("content"))+g.moreConfig)
		case part("path") != "":
			g.write(part("path"), part("content"))
		case part("session") != "":
			sessions++
			return "```console\n" + g.session(part("session")) + "```"
		case part("action") == "Ctrl-C":
			g.stopServer()
		case g.actions[part("action")] == nil:
			t.Fatalf("%s has the unknown action %q", page, part("action"))
		default:
			g.actions[part("action")]()
		}
		return step
	})
	if sessions == 0 {
		t.Fatalf("%s has no console session", page)
	}
	if *record {
		must(t, os.WriteFile(path, []byte(recorded), 0o644))
	}
}

func (g guide) adapt(text string) string { return strings.NewReplacer(g.standIns...).Replace(text) }

// session runs the commands of a console block, and returns the block with their output.
func (g guide) session(text string) (recorded string) {
	shown := prompt.Split(text, -1)[1:]
	for i, line := range prompt.FindAllStringSubmatch(text, -1) {
		recorded += line[0] + g.step(line[1], line[2], shown[i])
	}
	return recorded
}

func (g guide) step(user, command, shown string) string {
	t := g.t
	t.Helper()
	run := func() (string, error) { return g.run(user, g.adapt(command)) }
	if server.MatchString(command) {
		g.startServer(g.adapt(command))
		run = func() (string, error) { return g.serverOutput(), nil }
	}
	repeat := query.MatchString(command) || server.MatchString(command)
	if *record && repeat {
		time.Sleep(3 * time.Second) // there is no output yet to wait for
	}
	for giveUp := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		printed, err := run()
		printed = g.unadapt(printed)
		if err == nil && printsAsShown(printed, shown) {
			return shown
		} else if err == nil && *record {
			return printed
		}
		if *record || !repeat || time.Now().After(giveUp) {
			t.Fatalf("$ %s\nThe page shows:\n%sIt printed, with the error %v:\n%s", command, shown, err, printed)
		}
	}
}

func (g guide) unadapt(text string) string {
	pairs := slices.Clone(g.standIns)
	slices.Reverse(pairs)
	return strings.NewReplacer(pairs...).Replace(text)
}

// printsAsShown ignores the order of lines, since jobs run side by side. A last line "..." stands for the rest.
func printsAsShown(printed, shown string) bool {
	shown, isCut := strings.CutSuffix(shown, "\n...\n")
	left := comparableLines(printed)
	for _, line := range comparableLines(shown) {
		at := slices.Index(left, line)
		if at < 0 {
			return false
		}
		left = slices.Delete(left, at, at+1)
	}
	return isCut || len(slices.DeleteFunc(left, remark.MatchString)) == 0
}

func comparableLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		if line = squeezed(line); line != "" {
			lines = append(lines, volatile.ReplaceAllString(line, "_"))
		}
	}
	return lines
}

func TestAGuideMustShowWhatIsPrinted(t *testing.T) {
	const printed = "hotbay: job 1 waits\nbert   free  since 10:02\nernie  claimed\n"
	for shown, want := range map[string]bool{
		printed:                                  true,
		"ernie claimed\nbert free since 09:15\n": true,
		"ernie claimed\n...\n":                   true,
		"ernie free\n...\n":                      false,
		"bert free since 10:02\n":                false,
		"bert free since 10:02\nernie free\n":    false,
		printed + "hotbay: job 2 waits\n":        false,
	} {
		wantEqual(t, shown, printsAsShown(printed, shown), want)
	}
}
