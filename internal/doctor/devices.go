package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/plugin"
)

// Devices judges a report of the host, less what [Plugins] and [Slurm] do.
func Devices(chain devicemgr.Chain, report api.Report) (findings []Finding) {
	byClass := map[string][]api.Device{}
	for name := range chain.Classes {
		byClass[name] = nil
	}
	for _, d := range report.Devices {
		byClass[d.Class] = append(byClass[d.Class], d)
	}
	if len(byClass) == 0 {
		findings = append(findings, warn("no device was found, and no class is configured", "Run hotbay init, and plug a card in."))
	}
	for _, class := range slices.Sorted(maps.Keys(byClass)) {
		findings = append(findings, judgeClass(class, byClass[class])...)
	}
	for _, d := range report.Missing {
		findings = append(findings, warn(fmt.Sprintf("%s is missing: %s", d.NameOrID(), d.Reason), "Plug it in or switch it on. If it is gone for good, take it out of the config."))
	}
	for _, class := range slices.Sorted(maps.Keys(chain.Classes)) {
		findings = append(findings, judgePrograms(class, chain.Classes[class])...)
	}
	for _, p := range report.Problems {
		switch text := p.Source + ": " + p.Message; {
		case p.Source == "config", p.Source == "slurm", strings.HasPrefix(p.Source, "plug-in "):
		case strings.HasPrefix(p.Source, "class "), p.Source == "ids":
			findings = append(findings, fail(text, "Correct the class in the config. hotbay discover --trace shows what each finds."))
		default:
			findings = append(findings, fail(text, "Mend what it names. An executor that starts clears up after dead ones by itself."))
		}
	}
	return findings
}

func judgeClass(class string, devices []api.Device) []Finding {
	if len(devices) == 0 {
		return []Finding{warn("class "+class+" has no device now", "Plug one in. If one is in, hotbay init shows the rule that finds it.")}
	}
	counts := map[api.State]int{}
	unusable := map[string][]string{}
	for _, d := range devices {
		counts[d.State]++
		if d.State == api.Unhealthy || d.State == api.Unknown {
			why := fmt.Sprintf("%s: %s", d.State, d.Reason)
			unusable[why] = append(unusable[why], d.NameOrID())
		}
	}
	var summary []string
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		summary = append(summary, fmt.Sprint(counts[state], " ", state))
	}
	findings := []Finding{ok("class %s has %s", class, strings.Join(summary, ", "))}
	for _, why := range slices.Sorted(maps.Keys(unusable)) {
		findings = append(findings, warn(fmt.Sprintf("%.200s: %s", strings.Join(unusable[why], ", "), why),
			"No task gets it until that is mended. hotbay devices --history ID shows when it began."))
	}
	return findings
}

// judgePrograms finds a check or a power command that cannot be run.
func judgePrograms(name string, class devicemgr.Class) (findings []Finding) {
	power, _ := class.Power.(plugin.Power)
	for _, command := range [][]string{cmp.Or(class.Check, new(devicemgr.Check)).Command, power} {
		if command == nil {
			continue
		}
		_, absent := exec.LookPath(command[0])
		if err := cmp.Or(absent, plugin.Trusted(command[0])); err != nil {
			findings = append(findings, fail(fmt.Sprintf("class %s: %v", name, err), "Install that program, executable and writable only by root."))
		}
	}
	return findings
}

// Plugins says for each plug-in whether its latest run has worked.
func Plugins(chain devicemgr.Chain, report api.Report) (findings []Finding) {
	for _, step := range chain.Steps {
		remedy := "Run the driver's own tools by hand, or set enabled: false on the plug-in."
		if program, isExec := step.Plugin.(*plugin.Exec); isExec {
			remedy = "Try it by itself, with: hotbay plugin check " + program.Path
		}
		messages := problemsOf("plug-in "+step.Name, report)
		for _, message := range messages {
			findings = append(findings, fail(step.Name+": "+message, remedy))
		}
		if messages == nil {
			findings = append(findings, ok("%s answers", step.Name))
		}
	}
	if findings == nil {
		return []Finding{skip("none is enabled")}
	}
	return findings
}

func problemsOf(source string, report api.Report) (messages []string) {
	for _, p := range report.Problems {
		if p.Source == source {
			messages = append(messages, p.Message)
		}
	}
	return messages
}
