package cmdutil

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/provider"
	"github.com/hotbay/hotbay/mesos"
)

// attributeText is what survives the agent's parser, which drops spaces and
// reads brackets, commas and semicolons as its own syntax.
var attributeText = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[^\s\pC\[\]{}(),;]+$`)
})

// AgentFlags returns --resources and --attributes for mesos-agent, with a share for
// each of the owners' roles. It leaves out the devices and whatever a provider will
// offer, since an agent refuses to restart with other resources. offers may be nil.
func AgentFlags(report api.Report, offers *config.Offers, owners ...string) (string, error) {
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
	flags := "--resources=" + ShellQuote(string(text))

	var attributes []string
	for _, name := range slices.Sorted(maps.Keys(report.Attributes)) {
		if !attributeText().MatchString(report.Attributes[name]) {
			return "", fmt.Errorf("the agent would misread the attribute %s, which is %q: it must not be empty, or have spaces, brackets, commas or semicolons",
				name, report.Attributes[name])
		}
		attributes = append(attributes, name+":"+report.Attributes[name])
	}
	if len(attributes) > 0 {
		flags += " --attributes=" + ShellQuote(strings.Join(attributes, ";"))
	}
	return flags, nil
}

// ownersShare is enough for an executor with its capacity task, and for its successor.
var ownersShare = map[string]float64{"cpus": 0.25, "mem": 192}

// reserveShares moves each role's share out of the unreserved resources.
func reserveShares(resources []mesos.Resource, roles []string) ([]mesos.Resource, error) {
	for _, role := range roles {
		for _, name := range []string{"cpus", "mem"} {
			share := mesos.ScalarResource(name, ownersShare[name])
			left, enough := mesos.Subtract(resources, []mesos.Resource{share})
			if !enough {
				return nil, fmt.Errorf("the agent has too little %s for the executors of %d roles", name, len(roles))
			}
			share.Role = role
			resources = mesos.Add(left, []mesos.Resource{share})
		}
	}
	return resources, nil
}
