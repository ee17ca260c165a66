package framework

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/spelling"
)

// missingFeature says why an executor with those features cannot run the spec, or "".
func missingFeature(features []api.Feature, spec api.Spec) string {
	switch {
	case spec.Image != "" && !slices.Contains(features, api.FeatureImages):
		return "the executor is not set up to run images"
	case spec.NeedsStreams() && !slices.Contains(features, api.FeatureStreams):
		return "the executor is too old for input, files or another folder"
	case spec.BindsRequests() && !slices.Contains(features, api.FeatureBoundRequests):
		return "the executor is too old to bind requests together with same:"
	case spec.Grace != 0 && !slices.Contains(features, api.FeatureGrace):
		return "the executor is too old for a grace period"
	case spec.Slurm != nil && len(spec.Slurm.Options) > 0 && !slices.Contains(features, api.FeatureSlurmOptions):
		return "the executor is too old to pass more options to sbatch"
	case adoptsOnly(spec) && !slices.Contains(features, api.FeatureSlurmAdoption):
		return "the executor is too old to adopt a Slurm job"
	default:
		return ""
	}
}

// missingDevices says why a host's devices would not do even if all were free, or "".
func missingDevices(report api.Report, requests []api.Request) string {
	if len(requests) == 1 && plainlyHas(report.Devices, requests[0]) {
		return ""
	}
	for _, r := range requests {
		fitting := int(count(report.Devices, r.Fits))
		switch gone := slices.IndexFunc(report.Missing, r.Fits); {
		case fitting >= r.Size():
		case gone >= 0:
			return fmt.Sprintf("%s is missing: %s", report.Missing[gone].NameOrID(), report.Missing[gone].Reason)
		case !hasClass(report.Devices, r.Class):
			return strings.TrimSuffix("there is no device of class "+r.Class+"; "+strings.TrimSpace(suggestClass(report, r.Class)), "; ")
		case len(r.Where)+len(r.IDs) == 0 && r.Same == "":
			return fmt.Sprintf("%d of class %s wanted, and it has %d", r.Size(), r.Class, fitting)
		}
	}
	idle := slices.Clone(report.Devices)
	for i := range idle {
		idle[i].State, idle[i].Holders = api.Free, nil
	}
	if _, err := api.Match(idle, requests); err != nil {
		return matchFailure(err)
	}
	return ""
}

// plainlyHas spares the usual request a match. It may be false where a match would succeed.
func plainlyHas(devices []api.Device, r api.Request) bool {
	if r.Same != "" || len(r.IDs) > 0 {
		return false
	}
	lacking := r.Size()
	for i := 0; i < len(devices) && lacking > 0; i++ {
		if r.Fits(devices[i]) && !devices[i].IsAlias() {
			lacking--
		}
	}
	return lacking == 0
}

func hasClass(devices []api.Device, class string) bool {
	return slices.ContainsFunc(devices, func(d api.Device) bool { return d.Class == class })
}

// suggestClass is "" unless the class is a typo of one that the host has, or a device's id or name.
func suggestClass(report api.Report, class string) string {
	if d, isDevice := report.Find(class); isDevice && d.Class != class {
		return fmt.Sprintf("did you mean %s,id=%s?", d.Class, class)
	}
	var classes []string
	for _, d := range slices.Concat(report.Devices, report.Missing) {
		if d.Class != class && !slices.Contains(classes, d.Class) {
			classes = append(classes, d.Class)
		}
	}
	return spelling.Suggest(class, classes)
}

// nearness is higher for a host that has more of what the requests ask for. A device that fits
// counts most, then one that is missing, then one of the class, then a class that is spelt alike.
func nearness(report api.Report, requests []api.Request) (sum int) {
	for _, r := range requests {
		sum += 4 * min(int(count(report.Devices, r.Fits)), r.Size())
		switch {
		case slices.ContainsFunc(report.Missing, r.Fits):
			sum += 3
		case hasClass(report.Devices, r.Class):
			sum += 2
		case suggestClass(report, r.Class) != "":
			sum++
		}
	}
	return sum
}
