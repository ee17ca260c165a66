package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// Report is a host's capacity, or a change to it.
type Report struct {
	Version int `json:"version"`
	// Epoch differs for each run of an executor.
	Epoch string `json:"epoch"`
	// Generation grows by one with each report of an epoch.
	Generation uint64 `json:"generation"`
	// Full is false when Devices holds only those that changed.
	Full    bool     `json:"full"`
	Removed []string `json:"removed"`
	// Devices are sorted by id.
	Devices []Device `json:"devices"`

	// Each section below replaces the earlier one whole, unless it is nil.

	Resources  map[string]Amount `json:"resources,omitzero"`
	Attributes map[string]string `json:"attributes,omitzero"`
	Features   []Feature         `json:"features,omitzero"`
	Problems   []Problem         `json:"problems,omitzero"`
	// Missing has the devices that are expected and not plugged in: those with a name,
	// those that may need to be switched on, and those that their class lets a task wait for.
	Missing []Device `json:"missing,omitzero"`
	// Reservations has those that are ahead too.
	Reservations []Reservation `json:"reservations,omitzero"`
	Borrowers    []Borrower    `json:"borrowers,omitzero"`
	Reclaims     []Reclaim     `json:"reclaims,omitzero"`
	// Slurm is set throughout an epoch, or not at all.
	Slurm *SlurmLoad `json:"slurm,omitzero"`
}

// Feature names something that an executor can do on its host.
type Feature string

// The features that a report may list.
const (
	FeatureTaskGroups   Feature = "task-groups"
	FeatureHealthChecks Feature = "health-checks"
	FeatureReplugWait   Feature = "replug-wait"
	FeatureSelectors    Feature = "selectors"
	FeatureReservations Feature = "reservations"
	FeatureIsolation    Feature = "isolation"
	FeatureCPULimit     Feature = "cpu-limit"
	FeatureMemoryLimit  Feature = "memory-limit"
	FeaturePidsLimit    Feature = "pids-limit"
	FeatureImages       Feature = "images"
	FeatureStreams      Feature = "streams"
	FeaturePower        Feature = "power"
	// FeatureBoundRequests means that [Request.Same] holds across a task's requests.
	FeatureBoundRequests Feature = "bound-requests"
	// FeatureSlurmOptions means that [SlurmJob.Options] and a script's #SBATCH lines are honoured.
	FeatureSlurmOptions Feature = "slurm-options"
	// FeatureSlurmAdoption means that a job with a [SlurmJob.Key] outlives its executor.
	FeatureSlurmAdoption Feature = "slurm-adoption"
	// FeatureGrace means that a spec may have [Spec.Grace].
	FeatureGrace Feature = "grace"
	// FeatureUsage and FeatureAdmin mean that it serves [StreamUsage] and [StreamAdmin].
	FeatureUsage Feature = "usage"
	FeatureAdmin Feature = "admin"
)

// Problem is something on the host that its operator should mend.
type Problem struct {
	// Source is the part that has it, such as "config" or "class card".
	Source  string `json:"source"`
	Message string `json:"message"`
}

// ErrGap means that reports were missed. Send [ResyncMessage].
var ErrGap = errors.New("capacity reports were missed")

// ParseReport reads a report, and ignores fields that it does not know.
func ParseReport(data []byte) (Report, error) {
	var r Report
	if err := json.Unmarshal(data, &r); err != nil {
		return Report{}, fmt.Errorf("invalid report: %w", err)
	}
	if r.Version != Version {
		return Report{}, fmt.Errorf("invalid report: its version is %d, and this release reads only %d", r.Version, Version)
	}
	return r, nil
}

// Find returns the device with that id or name, which may be a missing one.
func (r Report) Find(idOrName string) (Device, bool) {
	for _, list := range [][]Device{r.Devices, r.Missing} {
		if i := slices.IndexFunc(list, func(d Device) bool { return d.Is(idOrName) }); i >= 0 {
			return list[i], true
		}
	}
	return Device{}, false
}

// Diff returns the report that turns the full report r into the full report
// next, and whether anything changed.
func (r Report) Diff(next Report) (diff Report, changed bool) {
	diff = Report{Version: next.Version, Epoch: next.Epoch, Generation: next.Generation, Devices: []Device{}}
	// Most devices are as they were, and in the same order.
	was, is := r.Devices, next.Devices
	for len(was) > 0 && len(is) > 0 && was[0].equal(&is[0]) {
		was, is = was[1:], is[1:]
	}
	for len(was) > 0 && len(is) > 0 && was[len(was)-1].equal(&is[len(is)-1]) {
		was, is = was[:len(was)-1], is[:len(is)-1]
	}
	before := byID(was)
	for _, d := range is {
		if old, ok := before[d.ID]; !ok || !old.equal(&d) {
			diff.Devices = append(diff.Devices, d)
		}
		delete(before, d.ID)
	}
	diff.Removed = slices.AppendSeq([]string{}, maps.Keys(before))
	slices.Sort(diff.Removed)
	diff.Features = changedSection(r.Features, next.Features)
	diff.Problems = changedSection(r.Problems, next.Problems)
	diff.Missing = changedSection(r.Missing, next.Missing)
	diff.Reservations = changedSection(r.Reservations, next.Reservations)
	diff.Borrowers = changedSection(r.Borrowers, next.Borrowers)
	diff.Reclaims = changedSection(r.Reclaims, next.Reclaims)
	diff.Resources = changedTable(r.Resources, next.Resources, Amount.Equal)
	diff.Attributes = changedTable(r.Attributes, next.Attributes, func(a, b string) bool { return a == b })
	if !reflect.DeepEqual(r.Slurm, next.Slurm) {
		diff.Slurm = next.Slurm
	}
	return diff, len(diff.Devices)+len(diff.Removed) > 0 || diff.Slurm != nil || diff.Missing != nil ||
		diff.Reservations != nil || diff.Borrowers != nil || diff.Reclaims != nil ||
		diff.Features != nil || diff.Problems != nil || diff.Resources != nil || diff.Attributes != nil
}

// Apply returns the full report that follows r, which is the zero Report or an
// earlier result, once next has arrived. A repeated or overtaken report changes
// nothing. If next does not follow on from r, Apply returns r and [ErrGap].
func (r Report) Apply(next Report) (Report, error) {
	sameRun := r.Full && r.Epoch == next.Epoch
	switch {
	case sameRun && next.Generation <= r.Generation:
		return r, nil
	case next.Full:
		return next, nil
	case !sameRun || next.Generation != r.Generation+1:
		return r, ErrGap
	}
	devices := byID(r.Devices)
	for _, id := range next.Removed {
		delete(devices, id)
	}
	maps.Copy(devices, byID(next.Devices))
	r.Generation = next.Generation
	r.Devices = make([]Device, 0, len(devices))
	for _, id := range slices.Sorted(maps.Keys(devices)) {
		r.Devices = append(r.Devices, devices[id])
	}
	r.Resources = orTable(next.Resources, r.Resources)
	r.Attributes = orTable(next.Attributes, r.Attributes)
	r.Features = orList(next.Features, r.Features)
	r.Problems = orList(next.Problems, r.Problems)
	r.Missing = orList(next.Missing, r.Missing)
	r.Reservations = orList(next.Reservations, r.Reservations)
	r.Borrowers = orList(next.Borrowers, r.Borrowers)
	r.Reclaims = orList(next.Reclaims, r.Reclaims)
	r.Slurm = cmp.Or(next.Slurm, r.Slurm)
	return r, nil
}

func orList[T any](list, fallback []T) []T {
	if list == nil {
		return fallback
	}
	return list
}

// changedSection is never nil for a change, so that an emptied section is sent.
func changedSection[T any](before, after []T) []T {
	if len(before)+len(after) == 0 || reflect.DeepEqual(before, after) {
		return nil
	}
	return append([]T{}, after...)
}

func changedTable[T any](before, after map[string]T, equal func(T, T) bool) map[string]T {
	if maps.EqualFunc(before, after, equal) {
		return nil
	}
	return cloneTable(after)
}

// cloneTable is never nil.
func cloneTable[T any](table map[string]T) map[string]T {
	clone := make(map[string]T, len(table))
	maps.Copy(clone, table)
	return clone
}

func byID(devices []Device) map[string]Device {
	m := make(map[string]Device, len(devices))
	for _, d := range devices {
		m[d.ID] = d
	}
	return m
}
