package manual

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/config"
)

// Examples are whole blocks, or parts of a line.
var examples = []*regexp.Regexp{
	regexp.MustCompile("(?ms)^ *```(yaml|json)\n(.*?)^ *```"),
	regexp.MustCompile(`(?m)^(launch) \S+ (\{.*)$`),
	regexp.MustCompile("`()((?:slurm|offers|classes|plugins|isolation|containers): [^`]+)`"),
}

var (
	isPolicy = regexp.MustCompile(`(?m)^(admins|projects|users):`)
	isSpec   = regexp.MustCompile(`(?s)^\{\s*"version":.*"(command|capacity|image)":`)
)

// kindOf returns "" for JSON of another format, and completes an example that is a part of a document.
func kindOf(language, text string) (kind, document string) {
	switch {
	case language == "yaml" && isPolicy.MatchString(text):
		return "policy", text
	case language == "yaml", language == "":
		return "config", text
	case language == "launch", isSpec.MatchString(text):
		return "spec", text
	case strings.HasPrefix(text, `{"class":`):
		return "spec", `{"version":1,"devices":[` + text + "]}"
	case strings.Contains(text, `"epoch":`):
		return "report", text
	case strings.HasPrefix(text, `"slurm":`):
		return "report", `{"version":1,"epoch":"","generation":1,"full":false,"removed":[],"devices":[],` + text + "}"
	default:
		return "", text
	}
}

func read(kind string, data []byte) (err error) {
	switch kind {
	case "policy":
		_, err = config.ParsePolicy(kind, data)
	case "config":
		_, err = config.Parse(kind, data)
	case "spec":
		_, err = api.ParseSpec(data)
	case "report":
		_, err = api.ParseReport(data)
	}
	return err
}

func TestTheManualsExamplesAreValid(t *testing.T) {
	found := map[string]bool{}
	for page, text := range filesOf(t, ".md") {
		data := []byte(text)
		for _, example := range examples {
			for _, at := range example.FindAllSubmatchIndex(data, -1) {
				kind, document := kindOf(string(data[at[2]:at[3]]), string(data[at[4]:at[5]]))
				if kind == "" {
					continue
				}
				found[kind] = true
				t.Run(fmt.Sprintf("%s:%d", page, 1+strings.Count(string(data[:at[4]]), "\n")), func(t *testing.T) {
					if must(t, read(kind, []byte(document))); kind != "policy" {
						must(t, validate(t, schemaOf(t, kind), document))
					}
				})
			}
		}
	}
	if len(found) != 4 {
		t.Errorf("it has found examples only of %v", found)
	}
}
