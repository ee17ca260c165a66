package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

// filesOf returns the text of the module's files that have the suffix, by path.
func filesOf(t *testing.T, suffix string) map[string]string {
	t.Helper()
	module, texts := os.DirFS("../.."), map[string]string{}
	must(t, fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && len(name) > 1 && name[0] == '.' {
			return fs.SkipDir
		} else if err != nil || !strings.HasSuffix(name, suffix) {
			return err
		}
		data, err := fs.ReadFile(module, name)
		texts[name] = string(data)
		return err
	}))
	return texts
}

func TestEveryTestThatTheManualNamesExists(t *testing.T) {
	defined := map[string]bool{}
	for _, text := range filesOf(t, "_test.go") {
		for _, match := range regexp.MustCompile(`(?m)^func (Test\w+)`).FindAllStringSubmatch(text, -1) {
			defined[match[1]] = true
		}
	}
	var named int
	for page, text := range filesOf(t, ".md") {
		for _, match := range regexp.MustCompile("`(Test\\w+)`").FindAllStringSubmatch(text, -1) {
			if named++; !defined[match[1]] {
				t.Errorf("%s names %s", page, match[1])
			}
		}
	}
	if named == 0 {
		t.Error("the manual names no test")
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages, anchors := filesOf(t, ".md"), map[string]bool{}
	for page, text := range pages {
		for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
			words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
			anchors[page+"#"+strings.ReplaceAll(words, " ", "-")] = true
		}
	}
	for page, text := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^:#)]*)(#[^)]*)?\)`).FindAllStringSubmatch(text, -1) {
			target := page
			if link[1] != "" {
				target = path.Join(path.Dir(page), link[1])
			}
			if _, err := os.Stat("../../" + target); err != nil || link[2] != "" && !anchors[target+link[2]] {
				t.Errorf("%s links to %s%s", page, target, link[2])
			}
		}
	}
}
