package nvidia

import (
	"bytes"
	"encoding/xml"
	"slices"
	"strconv"
	"strings"
)

// tree is nvidia-smi's report, from its XML or from its indented text. In the
// text, names are made like the XML's: "Minor Number" becomes "minor_number".
type tree struct {
	XMLName  xml.Name
	Value    string  `xml:",chardata"`
	Children []*tree `xml:",any"`
}

// parseXML skips any warning that precedes the document.
func parseXML(output []byte) (*tree, error) {
	root := new(tree)
	return root, xml.Unmarshal(output[max(bytes.Index(output, []byte("<?xml")), 0):], root)
}

var gpuHeading = pattern(`^GPU [[:xdigit:]]+:[[:xdigit:]]+:`)

func parseText(output []byte) *tree {
	type level struct {
		indent int
		*tree
	}
	stack := []level{{-1, new(tree)}}
	for line := range strings.Lines(string(output)) {
		if strings.TrimSpace(line) == "" {
			continue
		}
		indent := len(line) - len(strings.TrimLeft(line, " "))
		name, value, _ := strings.Cut(line, ":")
		if gpuHeading().MatchString(line) {
			name = "gpu"
		}
		node := &tree{XMLName: xml.Name{Local: strings.ToLower(strings.Join(strings.Fields(name), "_"))}, Value: value}
		for stack[len(stack)-1].indent >= indent {
			stack = stack[:len(stack)-1]
		}
		parent := stack[len(stack)-1]
		parent.Children, stack = append(parent.Children, node), append(stack, level{indent, node})
	}
	return stack[0].tree
}

// all returns the nodes at each of the paths, such as "pci/bus_id".
func (t *tree) all(paths ...string) []*tree {
	var found []*tree
	for _, path := range paths {
		name, rest, deeper := strings.Cut(path, "/")
		for _, child := range t.Children {
			if child.XMLName.Local == name && deeper {
				found = append(found, child.all(rest)...)
			} else if child.XMLName.Local == name {
				found = append(found, child)
			}
		}
	}
	return found
}

// noValue matches the ways in which the driver says that it has none, and the texts of
// its errors, which nvidia-smi prints in a value's place.
var noValue = pattern(`(?i)^(N/A|ERR!|\[.*\]|Unknown|.*Error|.*deprecated|(Function )?Not (Supported|Found|Available)|Insufficient .*|` +
	`GPU (is lost|requires reset|access blocked.*|not found)|Uninitialized|Invalid .*|Timeout|Driver Not Loaded|Corrupted infoROM|` +
	`In use by another client|No data|System is not in ready state|.*version mismatch)?$`)

// text returns the first value at a path as it stands, or "".
func (t *tree) text(path string) string {
	if nodes := t.all(path); len(nodes) > 0 {
		return strings.TrimSpace(nodes[0].Value)
	}
	return ""
}

// says reports whether any field has that text, but a process's, which anyone can choose.
func (t *tree) says(text string) bool {
	return strings.Trim(t.Value, "[] \t\r\n") == text || slices.ContainsFunc(t.Children, func(child *tree) bool {
		return !strings.HasSuffix(child.XMLName.Local, "processes") && child.says(text)
	})
}

// amount reads a whole number with that unit at any of the paths, or with none, in t itself.
func (t *tree) amount(unit string, paths ...string) (n int64, known bool) {
	text := strings.TrimSpace(t.Value)
	if len(paths) > 0 {
		text = t.get(paths...)
	}
	digits, hasUnit := strings.CutSuffix(text, unit)
	n, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 40)
	if err != nil || !hasUnit {
		return 0, false
	}
	return n, true
}

// number is get for a whole number.
func (t *tree) number(path string) string {
	if n, known := t.amount("", path); known {
		return strconv.FormatInt(n, 10)
	}
	return ""
}

// get returns the first real value at any of the paths, or "".
func (t *tree) get(paths ...string) string {
	for _, node := range t.all(paths...) {
		if value := strings.TrimSpace(node.Value); !noValue().MatchString(value) {
			return value
		}
	}
	return ""
}

var uuidSyntax = pattern(`^GPU-[[:xdigit:]-]+$`)

// uuid is get for a UUID, which may be all question marks.
func (t *tree) uuid(paths ...string) string { return uuidSyntax().FindString(t.get(paths...)) }
