package nvidia

import (
	"fmt"
	"slices"
	"strings"
)

// FaultKind is a reason why a GPU cannot be relied on to run CUDA.
type FaultKind string

// The kinds. "xid-" and a number is also one.
const (
	FaultRecovery     FaultKind = "recovery"
	FaultRemapFailed  FaultKind = "remap-failed"
	FaultRemapPending FaultKind = "remap-pending"
	FaultECC          FaultKind = "ecc"
	FaultFabric       FaultKind = "fabric"
	FaultComputeMode  FaultKind = "compute-mode"
	FaultXID          FaultKind = "xid"
)

var oneXID = pattern(`^xid-[1-9]\d{0,3}$`)

// IsValid reports whether there is such a kind.
func (k FaultKind) IsValid() bool {
	all := []FaultKind{FaultRecovery, FaultRemapFailed, FaultRemapPending, FaultECC, FaultFabric, FaultComputeMode, FaultXID}
	return slices.Contains(all, k) || oneXID().MatchString(string(k))
}

type fault struct {
	Kind    FaultKind `json:"kind"`
	Message string    `json:"message"`
	// GPUInstance is set if it concerns only that part of a divided GPU.
	GPUInstance string `json:"gpu_instance,omitzero"`
}

// faultsOf leaves out the faults of other GPU instances than that of the named MIG instance.
func (g *gpu) faultsOf(name string) []fault {
	i := slices.IndexFunc(g.Instances, func(in instance) bool { return in.Name == name })
	return slices.DeleteFunc(slices.Clone(g.Faults), func(f fault) bool {
		return i >= 0 && f.GPUInstance != "" && f.GPUInstance != g.Instances[i].GPUInstance
	})
}

// firstFault returns the message of the first that is not ignored, or "".
func firstFault(faults []fault, ignored []FaultKind) string {
	for _, f := range faults {
		isXID := strings.HasPrefix(string(f.Kind), string(FaultXID))
		if !slices.Contains(ignored, f.Kind) && (!isXID || !slices.Contains(ignored, FaultXID)) {
			return f.Message
		}
	}
	return ""
}

// faultsIn reads one GPU's report. The gravest comes first.
func faultsIn(t *tree) (faults []fault) {
	add := func(kind FaultKind, present bool, message string) {
		if present {
			faults = append(faults, fault{Kind: kind, Message: message})
		}
	}
	isYes := func(paths ...string) bool { return t.get(paths...) == "Yes" }

	action := t.get("gpu_recovery_action")
	add(FaultRecovery, action != "" && action != "None", "the driver asks for the recovery action "+action)
	add(FaultRecovery, isYes("gpu_reset_status/reset_required") || t.says("GPU requires reset"), "the driver asks for a reset")
	add(FaultRemapFailed, isYes("remapped_rows/remapped_row_failure", "remapped_rows/remapping_failure_occurred"),
		"it has bad memory that could not be remapped")
	add(FaultRemapPending, isYes("remapped_rows/remapped_row_pending", "remapped_rows/pending",
		"retired_pages/pending_retirement", "retired_pages/pending_blacklist", "retired_pages/pending_page_blacklist"),
		"it has bad memory, which is remapped at its next reset")
	add(FaultECC, hasUncorrectableErrors(t), "it has had uncorrectable ECC errors since its last reset")

	// A fabric's status is an error's text, which get would drop.
	state, status := t.get("fabric/state"), t.text("fabric/status")
	add(FaultFabric, state != "" && state != "Completed", fmt.Sprintf("its NVLink fabric is not ready (%s): is the fabric manager running?", state))
	add(FaultFabric, state == "Completed" && !slices.Contains([]string{"", "N/A", "Success"}, status), "it has failed to join its NVLink fabric: "+status)
	add(FaultComputeMode, t.get("compute_mode") == "Prohibited", "its compute mode is Prohibited")
	return faults
}

// hasUncorrectableErrors knows the counters of today's GPUs, and the totals of those before Turing.
func hasUncorrectableErrors(t *tree) bool {
	counters := t.all("ecc_errors/volatile/double_bit/total")
	for _, volatile := range t.all("ecc_errors/volatile") {
		for _, counter := range volatile.Children {
			if strings.Contains(counter.XMLName.Local, "uncorrectable") {
				counters = append(counters, counter)
			}
		}
	}
	return slices.ContainsFunc(counters, func(counter *tree) bool {
		count, _ := counter.amount("")
		return count > 0
	})
}
