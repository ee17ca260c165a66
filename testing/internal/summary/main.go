// Summary reads the output of go test -json, prints what failed and what was
// skipped, and ends with the totals. It exits with 1 unless all is well.
package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

func main() {
	maySkip := flag.String("may-skip", "", "fail on a skipped test unless its name matches this `pattern`")
	flag.Parse()
	if !summarize(os.Stdin, os.Stdout, regexp.MustCompile(*maySkip)) {
		os.Exit(1)
	}
}

type event struct {
	Action, Package, Test, Output string
	Elapsed                       float64
}

// logged matches a line of t.Log or t.Skip.
var logged = regexp.MustCompile(`(?m)^\s+\S+\.go:\d+: (.*)$`)

func summarize(in io.Reader, out io.Writer, maySkip *regexp.Regexp) (ok bool) {
	type test struct{ pkg, name string }
	output, totals, unfinished := map[test]string{}, map[string]int{}, map[string]bool{}
	var skipped []string
	ok = true

	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		var e event
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			e = event{Action: "build-output", Output: lines.Text() + "\n"}
		}
		id := test{e.Package, e.Test}
		switch e.Action {
		case "start":
			unfinished[e.Package] = true
		case "output":
			output[id] += e.Output
		case "build-output":
			fmt.Fprint(out, e.Output)
		case "build-fail":
			ok = false
		case "pass", "fail", "skip":
			if e.Action == "fail" {
				ok = false
				// A test that crashed or timed out has no verdict of its own.
				for other, text := range output {
					if other == id || e.Test == "" && other.pkg == e.Package {
						fmt.Fprint(out, text)
					}
				}
			}
			if e.Test != "" {
				totals[e.Action]++
			} else {
				delete(unfinished, e.Package)
			}
			if e.Test == "" && e.Action == "pass" {
				fmt.Fprintf(out, "ok  %s  %.1fs\n", e.Package, e.Elapsed)
			}
			if e.Test != "" && e.Action == "skip" {
				line := "skipped " + e.Test + ":"
				for _, match := range logged.FindAllStringSubmatch(output[id], -1) {
					line += " " + match[1]
				}
				if !maySkip.MatchString(e.Test) {
					ok, line = false, line+" (NOT ALLOWED)"
				}
				skipped = append(skipped, line+"\n")
			}
			delete(output, id)
		}
	}
	fmt.Fprintf(out, "%s%d passed, %d failed, %d skipped\n", strings.Join(skipped, ""), totals["pass"], totals["fail"], totals["skip"])
	return ok && lines.Err() == nil && len(unfinished) == 0 && totals["pass"] > 0
}
