package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// readDocument gives read the root of a YAML file, unless that is empty.
func readDocument(name string, data []byte, read func(root value)) error {
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil
	} else if err == nil {
		err = decoder.Decode(&second)
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return syntaxError(name, err)
	case err == nil && second.Content[0].Tag != "!!null":
		return fmt.Errorf("%s:%d: a second YAML document starts here; use only one", name, second.Line)
	}

	var errs []error
	read(value{node: document.Content[0], line: document.Content[0].Line, file: name, errs: &errs})
	return errors.Join(errs...)
}

var yamlError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

// syntaxError supplies the line that the YAML library omits when it is the first.
func syntaxError(name string, err error) error {
	parts := yamlError.FindStringSubmatch(err.Error())
	if parts == nil {
		return fmt.Errorf("%s: %w", name, err)
	} else if parts[1] == "" {
		parts[1] = "1"
	}
	if strings.Contains(parts[2], "cannot start any token") {
		parts[2] += "; indent with spaces, and put quotes around text that starts with @ or %"
	}
	return fmt.Errorf("%s:%s: not valid YAML: %s", name, parts[1], parts[2])
}
