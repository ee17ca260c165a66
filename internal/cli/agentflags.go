package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// attributeText is what survives the agent's parser, which drops spaces and
// reads brackets, commas and semicolons as its own syntax.
var attributeText = regexp.MustCompile(`^[^\s\pC\[\]{}(),;]+$`)

// agentFlags leaves devices out: they come and go, and an agent refuses to
// restart with other resources than before.
func agentFlags(report api.Report) (string, error) {
	resources := []mesos.Resource{}
	for _, name := range slices.Sorted(maps.Keys(report.Resources)) {
		amount := report.Resources[name]
		resource := mesos.ScalarResource(name, amount.Value)
		if amount.Ranges != nil {
			resource = mesos.Resource{Name: name, Type: mesos.TypeRanges, Ranges: &mesos.Ranges{Range: []mesos.Range{}}}
			for _, r := range amount.Ranges {
				resource.Ranges.Range = append(resource.Ranges.Range, mesos.Range(r))
			}
		}
		resources = append(resources, resource)
	}
	text, err := json.Marshal(resources)
	if err != nil {
		return "", err
	}
	flags := "--resources=" + shellQuote(string(text))

	var attributes []string
	for _, name := range slices.Sorted(maps.Keys(report.Attributes)) {
		if !attributeText.MatchString(report.Attributes[name]) {
			return "", fmt.Errorf("the agent would misread the attribute %s, which is %q: it must not be empty, or have spaces, brackets, commas or semicolons",
				name, report.Attributes[name])
		}
		attributes = append(attributes, name+":"+report.Attributes[name])
	}
	if len(attributes) > 0 {
		flags += " --attributes=" + shellQuote(strings.Join(attributes, ";"))
	}
	return flags, nil
}

func shellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
