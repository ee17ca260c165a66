//go:build bench

package e2e

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// TestBench prints the table of docs/internals/speed.md. A target that is missed fails nothing.
func TestBench(t *testing.T) {
	var table results
	for _, b := range []struct {
		name string
		run  func(*testing.T, *results)
	}{
		{"hotplug", benchHotplug}, {"launch", benchLaunch}, {"accept", benchAccept}, {"plugtojob", benchPlugToJob},
		{"idle", benchIdle}, {"tasks", benchTasks}, {"burst", benchBurst}, {"choice", benchChoice}, {"scheduler", benchScheduler},
		{"queue", benchQueue}, {"streams", benchStreams}, {"followers", benchFollowers}, {"slurm", benchSlurm},
		{"peers", benchPeers}, {"scale", benchScale},
	} {
		t.Run(b.name, func(t *testing.T) { b.run(t, &table) })
	}
	fmt.Printf("\n| What | Median | p99 | Baseline | Its median | Ratio | Target | Met |\n|---|--:|--:|---|--:|--:|---|---|\n%s\n", strings.Join(table, ""))
}

// samples are measurements in one unit.
type samples []float64

func (s *samples) addTime(d time.Duration) { *s = append(*s, d.Seconds()*1000) }

// quantile is by nearest rank, so that p99 of fewer than 100 is the largest.
func (s samples) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(q*float64(len(s))))-1]
}

func (s samples) median() float64 { return s.quantile(0.5) }

// row is one line of the table. Its target is the most, or the least, that its median
// may be, or else the most or the least that the ratio to the baseline may be. It may have none.
type row struct {
	what, unit         string
	ours               samples
	baseline           string
	theirs             samples
	most, least, ratio float64
	leastRatio         float64
	// none is the target of a count that must be zero.
	none bool
}

type results []string

// short has three significant digits, and no exponent.
func short(v float64) string {
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", v), 64) // it is a number
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// add leaves out a row that was not measured, and judges no ratio to a baseline that was not.
func (table *results) add(r row) {
	if len(r.ours) == 0 {
		return
	}
	figure := func(v float64) string { return strings.TrimSpace(short(v) + " " + r.unit) }
	median := r.ours.median()
	var p99, theirs, ratio, target, verdict string
	if len(r.ours) > 1 {
		p99 = figure(r.ours.quantile(0.99))
	}
	if len(r.theirs) > 0 {
		theirs, ratio = figure(r.theirs.median()), short(median/r.theirs.median())+"×"
	}
	judge := func(text string, met bool) {
		target, verdict = text, "**no**"
		if met {
			verdict = "yes"
		}
	}
	switch {
	case r.most > 0 || r.none:
		judge("≤ "+figure(r.most), median <= r.most)
	case r.least > 0:
		judge("≥ "+figure(r.least), median >= r.least)
	case len(r.theirs) == 0:
	case r.ratio > 0:
		judge("≤ "+short(r.ratio)+"×", median <= r.ratio*r.theirs.median())
	case r.leastRatio > 0:
		judge("≥ "+short(r.leastRatio)+"×", median >= r.leastRatio*r.theirs.median())
	}
	*table = append(*table, "| "+strings.Join([]string{r.what, figure(median), p99, r.baseline, theirs, ratio, target, verdict}, " | ")+" |\n")
}

// goBenchmark runs one of the module's benchmarks, once for each sample, and returns
// a metric for each of its names.
func goBenchmark(t *testing.T, pkg, name, metric string, count int) map[string]samples {
	t.Helper()
	cmd := exec.Command("go", "test", "-run=^$", "-bench=^"+name+"$", "-benchtime=1x", fmt.Sprint("-count=", count), "../../"+pkg)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	found := map[string]samples{}
	for _, match := range regexp.MustCompile(`(?m)^`+name+`/?(\S*?)(?:-\d+)?\s.*?([\d.]+) `+metric).FindAllStringSubmatch(string(out), -1) {
		found[match[1]] = append(found[match[1]], number(t, match[2]))
	}
	if err != nil || len(found) == 0 {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
	return found
}

func number(t *testing.T, text string) float64 {
	t.Helper()
	n, err := strconv.ParseFloat(text, 64)
	must(t, err)
	return n
}

func (s samples) each(convert func(float64) float64) (converted samples) {
	for _, v := range s {
		converted = append(converted, convert(v))
	}
	return converted
}

func benchChoice(t *testing.T, table *results) {
	times := goBenchmark(t, "api", "BenchmarkEightOf64", "ns/op", 200)[""]
	table.add(row{what: "Best 8 of 64 GPUs", unit: "ms", ours: times.each(func(ns float64) float64 { return ns / 1e6 }), most: 1})
}

func benchScheduler(t *testing.T, table *results) {
	rates := goBenchmark(t, "internal/scheduler/queue", "BenchmarkPlacement", "placements/s", 3)
	cost := func(rate float64) float64 { return 1e6 / rate }
	withCalls := goBenchmark(t, "internal/scheduler/queue", "BenchmarkPlacementWithCalls", "placements/s", 1)[""]
	table.add(row{what: "Scheduler, 5,000 agents: placements, with the calls to Mesos", unit: "/s", ours: withCalls, least: 3000})
	table.add(row{what: "The same, without them", unit: "/s", ours: samples{rates["agents=5000"].median()}})
	table.add(row{
		what: "The cost of each", unit: "µs", ours: rates["agents=5000"].each(cost),
		baseline: "500 agents", theirs: rates["agents=500"].each(cost), ratio: 2,
	})
}
