package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/devicemgr/udev"
)

var ftdi = udev.Class{Name: "card", Subsystem: "tty", Attrs: map[string]string{"idVendor": "0403", "idProduct": "6001"}}

func TestAClassIsAddedAndAllElseStays(t *testing.T) {
	const rule, refused = `udev: {subsystem: "tty", attrs: {idProduct: "6001", idVendor: "0403"}}`, ""
	for before, want := range map[string]string{
		"":                               "classes:\n  card:\n    RULE\n",
		"# classes:\n#   a: b":           "# classes:\n#   a: b\nclasses:\n  card:\n    RULE\n",
		"max_pids: 9\r\n":                "max_pids: 9\r\nclasses:\r\n  card:\r\n    RULE\r\n",
		"classes: # none\nmax_pids: 9\n": "classes: # none\n  card:\n    RULE\nmax_pids: 9\n",

		"classes:\n    # old\n    a: {glob: /a}\n": "classes:\n    card:\n        RULE\n    # old\n    a: {glob: /a}\n",
		"classes: {a: {glob: /a}}\n":               refused,
		"{max_pids: 9}\n":                          refused,
		"classes:\n  card: {glob: /a}\n":           refused,
		"clases:\n":                                refused,
	} {
		got, err := withClass("c.yaml", before, ftdi.Name, ftdi)
		if got != strings.Replace(want, "RULE", rule, 1) || (err != nil) != (want == refused) {
			t.Errorf("%q: got %q, %v", before, got, err)
		}
	}
}

func TestAddClassMakesAFileOrKeepsItsLinkAndMode(t *testing.T) {
	dir := t.TempDir()
	path, link := filepath.Join(dir, "new/config.yaml"), filepath.Join(dir, "link.yaml")
	add := func(path, name string) {
		t.Helper()
		class := ftdi
		class.Name = name
		live, err := OpenOrEmpty(path)
		if err == nil {
			err = live.AddClass(class.Name, class)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	add(path, "null")
	if os.Symlink(path, link) != nil || os.Chmod(path, 0o640) != nil {
		t.Fatal("the file was not made")
	}
	add(link, "0403")
	live, err := Open(path)
	if info, _ := os.Stat(path); err != nil || len(live.Current().Chain.Classes) != 2 || info.Mode() != 0o640 {
		t.Errorf("got %v with mode %v", err, info.Mode())
	}
}
