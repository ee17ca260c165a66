package manual

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestNoTypeIsSpreadOverManyFiles(t *testing.T) {
	const most = 5
	method := regexp.MustCompile(`(?m)^func \((?:\w+ )?\*?(\w+)`)
	byType := map[string][]string{}
	for file, source := range filesOf(t, ".go") {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		for _, match := range method.FindAllStringSubmatch(source, -1) {
			name := path.Dir(file) + "." + match[1]
			byType[name] = slices.Compact(append(byType[name], path.Base(file)))
		}
	}
	if len(byType) == 0 {
		t.Error("found no method")
	}
	for name, files := range byType {
		if len(files) > most {
			t.Errorf("%s has methods in %q: split the type", name, files)
		}
	}
}

func TestEachStopOfTheTourStartsInItsFile(t *testing.T) {
	sources, tour := filesOf(t, ".go"), filesOf(t, ".md")["CONTRIBUTING.md"]
	stops := regexp.MustCompile("(?m)^\\| `(\\S+\\.go)` \\|[^`]*`(\\w+)`").FindAllStringSubmatch(tour, -1)
	if len(stops) == 0 {
		t.Error("found no tour")
	}
	for _, stop := range stops {
		file, function := stop[1], stop[2]
		if !regexp.MustCompile(`(?m)^func (\(.*\) )?` + function + `\(`).MatchString(sources[file]) {
			t.Errorf("%s has no function %s", file, function)
		}
	}
}
