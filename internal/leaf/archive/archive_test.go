package archive

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openRoot(t *testing.T, dir string) *os.Root {
	t.Helper()
	must(t, os.MkdirAll(dir, 0o755))
	root, err := os.OpenRoot(dir)
	must(t, err)
	t.Cleanup(func() { must(t, root.Close()) })
	return root
}

func pack(t *testing.T, headers ...tar.Header) *bytes.Buffer {
	t.Helper()
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, h := range headers {
		must(t, w.WriteHeader(&h))
		_, err := w.Write(make([]byte, h.Size))
		must(t, err)
	}
	must(t, w.Close())
	return &data
}

func file(name string) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: 1}
}

func link(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

// names lists what is below dir.
func names(t *testing.T, dir string) string {
	t.Helper()
	var found []string
	must(t, WalkLocal(dir, ".", func(item Item) error {
		found = append(found, string(item.Name))
		return nil
	}))
	slices.Sort(found)
	return strings.Join(found, " ")
}

func TestAnArchiveWritesOnlyWhatIsAcceptedAndFollowsNoLink(t *testing.T) {
	for name, c := range map[string]struct {
		archive       []tar.Header
		mention, left string
	}{
		"up":            {[]tar.Header{file("../x")}, "not a path within", "in"},
		"down and up":   {[]tar.Header{file("a/../../x")}, "not a path within", "in"},
		"absolute":      {[]tar.Header{file("/x")}, "not a path within", "in"},
		"link out":      {[]tar.Header{link("up", ".."), file("up/x"), file("b")}, "is a file or a link here", "in in/b in/up"},
		"link within":   {[]tar.Header{link("a", "."), file("a/secret")}, "is a file or a link here", "in in/a"},
		"link for file": {[]tar.Header{link("a", "secret"), file("a")}, "", "in in/a"},
		"folder swap":   {[]tar.Header{file("a/x"), link("a", "."), file("a/secret")}, `"a"`, "in in/a in/a/secret in/a/x"},
		"hard link":     {[]tar.Header{{Typeflag: tar.TypeLink, Name: "a", Linkname: "secret"}}, "not a file, a folder or a link", "in"},
		"device":        {[]tar.Header{{Typeflag: tar.TypeChar, Name: "a"}}, "not a file, a folder or a link", "in"},
		"unasked":       {[]tar.Header{file("a"), file("secret"), file("b")}, "not asked for", "in in/a"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			x := Extractor{Root: openRoot(t, dir+"/in"), Accept: func(name Path) bool { return name != "secret" }}
			if err := x.Extract(pack(t, c.archive...)); (err == nil) != (c.mention == "") || err != nil && !strings.Contains(err.Error(), c.mention) {
				t.Errorf("got %v, want %q", err, c.mention)
			}
			if got := names(t, dir); got != c.left {
				t.Errorf("it has left %q, want %q", got, c.left)
			}
		})
	}
}

func TestAFileAppearsWholeOrNotAtAllAndIsNeverSetuid(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/cut", []byte("old"), 0o644))
	whole := pack(t, tar.Header{Name: "tool", Mode: 0o6755}, tar.Header{Name: "cut", Size: 5000})
	x := Extractor{Root: openRoot(t, dir)}
	if err := x.Extract(bytes.NewReader(whole.Bytes()[:3000])); err == nil {
		t.Error("half an archive is no error")
	}
	info, err := os.Stat(dir + "/tool")
	must(t, err)
	if kept, _ := os.ReadFile(dir + "/cut"); string(kept) != "old" || names(t, dir) != "cut tool" || info.Mode() != 0o755 {
		t.Errorf("it has left %s, with %q and the mode %s", names(t, dir), kept, info.Mode())
	}
}

func TestSelection(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a.log", ".hidden", "logs/x.log", "logs/old/y.txt", "odd[1]/z", "src/.Git/config"} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o644))
	}
	must(t, os.Symlink("logs", dir+"/link"))
	for pattern, want := range map[Path]string{
		"a.log": "a.log", "*.log": "a.log", "**/*.log": "a.log logs/x.log", "logs/*": "logs/old logs/old/y.txt logs/x.log", "*/*/*.txt": "logs/old/y.txt",
		"{a.log,logs/x.log}": "a.log logs/x.log", "odd[1]/z": "odd[1]/z", ".*": ".hidden", "link": "link", "link/*": "", "src": "src", "[": "",
	} {
		var found []string
		selection := Selection{Patterns: []Path{pattern}, Except: []Path{"**/.git"}}
		must(t, selection.Walk(openRoot(t, dir), new(Failures), func(item Item) error {
			found = append(found, string(item.Name))
			return nil
		}))
		if slices.Sort(found); strings.Join(found, " ") != want {
			t.Errorf("%s chooses %q, want %q", pattern, found, want)
		}
	}
}

func TestATransferHasLimits(t *testing.T) {
	for mention, total := range map[string]Total{"the limit is 100000": {Entries: MaxEntries - 1}, "the limit is 1024 GiB": {Bytes: MaxBytes - 1}} {
		must(t, total.Add(Entry{Size: 1}))
		if err := total.Add(Entry{Size: 1}); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want %q", err, mention)
		}
	}
	if (Entry{Name: "a", Kind: File, Mode: fs.ModeSetuid}).Check() == nil {
		t.Error("an entry may be setuid")
	}
}

func TestAnyPathSurvivesJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Path(rapid.SliceOf(rapid.Byte()).Draw(t, "path")) + "%2F"
		var got Path
		data, _ := json.Marshal(want)
		if err := json.Unmarshal(data, &got); err != nil || got != want {
			t.Fatalf("%q has become %q: %v", want, got, err)
		}
	})
}
