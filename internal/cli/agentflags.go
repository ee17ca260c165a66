package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/provider"
	"github.com/hotbay/hotbay/mesos"
)

// attributeText is what survives the agent's parser, which drops spaces and
// reads brackets, commas and semicolons as its own syntax.
var attributeText = regexp.MustCompile(`^[^\s\pC\[\]{}(),;]+$`)

// agentFlags leaves devices out: they come and go, and an agent refuses to
// restart with other resources than before. So it does with what a provider will
// offer. offers may be nil. Each of the owners' roles gets a share.
func agentFlags(report api.Report, offers *config.Offers, owners ...string) (string, error) {
	forExecutors := map[string]float64{"cpus": 1, "mem": 1024}
	resources := []mesos.Resource{}
	for _, name := range slices.Sorted(maps.Keys(report.Resources)) {
		amount := report.Resources[name]
		if share, shared := forExecutors[name]; shared && offers != nil && offers.Host {
			amount.Value = min(share, amount.Value)
		}
		if offers == nil || !api.Offerable(name) {
			resources = append(resources, provider.Resource(name, amount))
		}
	}
	resources, err := reserveShares(resources, owners)
	if err != nil {
		return "", err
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
