package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"go.yaml.in/yaml/v3"

	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/plugin"
	"github.com/hotbay/hotbay/devicemgr/udev"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

// OpenOrEmpty is [Open] for a file that is about to be written, and so need not exist.
func OpenOrEmpty(flag string) (*Live, error) {
	live, err := Open(flag)
	if !errors.Is(err, fs.ErrNotExist) || exists(flag) {
		return live, err
	}
	config, err := Parse(flag, nil)
	live = &Live{path: flag}
	live.current.Store(&config)
	return live, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Rule returns the class as a line of a config.
func Rule(class udev.Class) string {
	keys := []string{fmt.Sprintf("subsystem: %q", class.Subsystem)}
	if class.Kernel != "" {
		keys = append(keys, fmt.Sprintf("kernel: %q", class.Kernel))
	}
	var attrs []string
	for _, name := range slices.Sorted(maps.Keys(class.Attrs)) {
		attrs = append(attrs, fmt.Sprintf("%s: %q", name, class.Attrs[name]))
	}
	if attrs != nil {
		keys = append(keys, "attrs: {"+strings.Join(attrs, ", ")+"}")
	}
	return "udev: {" + strings.Join(keys, ", ") + "}"
}

// kitReplugWait outlasts a board's way into its bootloader, and its first start after a flash.
const kitReplugWait = "30s"

// kitRule returns the kits as lines of a config.
func kitRule(kits udev.Kits) []string {
	lines := []string{fmt.Sprintf("usb_ports: [\"%s\"]", strings.Join(kits.Ports, `", "`))}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(kits.Parts)) {
		keys := "subsystem: " + kits.Parts[name].Subsystem
		if port := kits.Parts[name].Port; port != "" {
			keys += fmt.Sprintf(", port: %q", port)
		}
		parts = append(parts, name+": {"+keys+"}")
	}
	if parts != nil {
		lines = append(lines, "parts: {"+strings.Join(parts, ", ")+"}")
	}
	return append(lines, "replug_wait: "+kitReplugWait)
}

// Lines returns what hotbay init would write for a source, or nil for one that it cannot write.
func Lines(source devicemgr.Source) []string {
	switch s := source.(type) {
	case udev.Class:
		return []string{Rule(s)}
	case udev.Kits:
		return kitRule(s)
	default:
		return nil
	}
}

// AddClass adds a class to the file, which it creates if need be. The rest stays, comments included.
func (l *Live) AddClass(name string, source devicemgr.Source) error {
	now := read(l.path)
	if now.err != nil && !errors.Is(now.err, fs.ErrNotExist) {
		return now.err
	}
	text, err := withClass(l.path, string(now.data), name, source)
	if err != nil {
		return err
	}
	return replaceFile(l.path, text)
}

func withClass(path, text, name string, source devicemgr.Source) (string, error) {
	before, err := Parse(path, []byte(text))
	if err != nil {
		return "", err
	}
	newline := "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += newline
	}
	lines := slices.Collect(strings.Lines(text))
	indent := "  "
	at := len(lines) + 1
	var document yaml.Node
	if yaml.Unmarshal([]byte(text), &document) == nil && len(document.Content) > 0 {
		if classes, found := (value{node: document.Content[0]}).field("classes"); found {
			at = classes.line
			if len(classes.node.Content) > 0 {
				indent = strings.Repeat(" ", classes.node.Content[0].Column-1)
			}
		}
	}
	if at > len(lines) {
		lines = append(lines, "classes:"+newline)
	}
	entry := indent + name + ":" + newline
	if strings.EqualFold(name, "null") || strings.HasPrefix(name, "-") {
		entry = indent + `"` + name + `":` + newline
	}
	for _, line := range Lines(source) {
		entry += indent + indent + line + newline
	}
	text = strings.Join(slices.Insert(lines, at, entry), "")

	after, err := Parse(path, []byte(text))
	if err != nil || !slices.Equal(Lines(after.Chain.Classes[name].Source), Lines(source)) || len(after.Chain.Classes) != len(before.Chain.Classes)+1 {
		return "", errors.New("its layout is not one that can be added to safely")
	}
	return text, nil
}

// replaceFile takes one step, since executors are reading the file. It keeps a link
// to the file, and the file's owner and mode.
func replaceFile(path, text string) error {
	target, _ := filepath.EvalSymlinks(path) // there may be none yet
	path = cmp.Or(target, path)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	} else if err := plugin.Trusted(filepath.Dir(path)); err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	old, _ := os.Stat(path) // there may be none yet
	if old != nil {
		mode = old.Mode().Perm()
	}
	draft, err := plainfile.Draft(path, []byte(text), mode)
	if err != nil {
		return err
	}
	defer draft.Cleanup() //nolint:errcheck // a draft that is left does no harm
	if old != nil {
		stat, _ := old.Sys().(*syscall.Stat_t)
		if err := draft.Chown(int(stat.Uid), int(stat.Gid)); err != nil {
			return err
		}
	}
	return draft.CloseAtomicallyReplace()
}
