package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/hotbay/hotbay/internal/leaf/text"
)

const (
	// maxExpanded bounds a document with its aliases written out.
	maxExpanded = 2 * maxSize
	maxDepth    = 100
	// maxErrors is how many are shown. They travel in reports and status updates.
	maxErrors = 20
)

// readDocument gives read the root of a YAML file, unless that is empty.
func readDocument(name string, data []byte, read func(root value)) error {
	data, err := asText(name, data)
	if err != nil {
		return err
	}
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	err = decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil
	} else if err == nil {
		err = decoder.Decode(&second)
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return syntaxError(name, data, err)
	case err == nil && second.Content[0].Tag != "!!null":
		return fmt.Errorf("%s:%d: a second YAML document starts here; use only one", name, second.Line)
	case roomAfter(&document, maxExpanded, 0) < 0:
		return fmt.Errorf("%s: with its aliases written out, it is larger than %d MiB or deeper than %d levels", name, maxExpanded>>20, maxDepth)
	}

	var errs mistakes
	read(value{node: document.Content[0], line: document.Content[0].Line, file: name, errs: &errs})
	if more := errs.count - len(errs.first); more > 0 {
		errs.first = append(errs.first, fmt.Errorf("%s: and %d more", name, more))
	}
	return errors.Join(errs.first...)
}

// mistakes are those in one file.
type mistakes struct {
	first []error
	count int
}

// asText returns UTF-8. The YAML library would blame a stray byte on line 1.
func asText(name string, data []byte) ([]byte, error) {
	data = text.Decode(data)
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !text.Valid(line) {
			return nil, fmt.Errorf("%s:%d: this is not UTF-8 text; save the file as UTF-8", name, number)
		}
	}
	return data, nil
}

// roomAfter takes a node's size off room, and gives up once that is negative. An
// alias can be part of what it stands for.
func roomAfter(node *yaml.Node, room, depth int) int {
	if depth > maxDepth {
		return -1
	}
	node = cmp.Or(node.Alias, node)
	room -= 1 + len(node.Value)
	for i := 0; i < len(node.Content) && room >= 0; i++ {
		room = roomAfter(node.Content[i], room, depth+1)
	}
	return room
}

// syntaxError supplies the line that the YAML library omits when it is the first.
func syntaxError(name string, text []byte, err error) error {
	line, problem := "1", strings.TrimPrefix(err.Error(), "yaml: ")
	if rest, numbered := strings.CutPrefix(problem, "line "); numbered {
		line, problem, _ = strings.Cut(rest, ": ")
	}
	if before, _, found := bytes.Cut(text, []byte("\u00a0")); found {
		problem += fmt.Sprintf("; line %d has a no-break space, which YAML takes for a letter", 1+bytes.Count(before, []byte("\n")))
	} else if bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")) {
		problem += "; remove the lines of backquotes around it"
	} else if strings.Contains(problem, "cannot start any token") {
		problem += "; indent with spaces, and put quotes around text that starts with @ or %"
	}
	return fmt.Errorf("%s:%s: not valid YAML: %.300s", name, line, problem)
}
