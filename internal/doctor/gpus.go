package doctor

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/amd"
	"github.com/hotbay/hotbay/devicemgr/nvidia"
)

const vendorNVIDIA, vendorAMD = "0x10de", "0x1002"

// GPUs looks on the PCI bus for those that the built-in plug-ins would miss.
func GPUs(chain devicemgr.Chain) (findings []Finding) {
	hasAMD := false
	for _, step := range chain.Steps {
		switch p := step.Plugin.(type) {
		case *nvidia.Plugin:
			findings = append(findings, checkNVIDIA(cmp.Or(p.Root, "/"), p.SMI)...)
		case *amd.Plugin:
			findings = append(findings, checkAMD(cmp.Or(p.Root, "/"))...)
			hasAMD = true
		}
	}
	if !hasAMD && exists("/dev/kfd") {
		findings = append(findings, warn("ROCm's driver is loaded, and the plug-in amd is not enabled", "To give its GPUs to tasks, add {builtin: amd} to plugins."))
	}
	if findings == nil {
		return []Finding{skip("there is no GPU for a built-in plug-in")}
	}
	return findings
}

func checkNVIDIA(root, smi string) []Finding {
	findings := checkBus(root, vendorNVIDIA, "nvidia")
	known, _ := os.ReadDir(filepath.Join(root, "proc/driver/nvidia/gpus"))
	if len(known) == 0 {
		return findings
	}
	findings = append(findings, ok("NVIDIA's driver has %d", len(known)))
	if !exists(root, "dev/nvidiactl") {
		findings = append(findings, fail("/dev/nvidiactl is missing", "Run nvidia-smi as root at each boot, or enable nvidia-persistenced, to make the nodes."))
	}
	if !isInstalled(cmp.Or(smi, "nvidia-smi")) {
		findings = append(findings, warn("nvidia-smi is not installed, so memory, health, links and MIG instances are not known",
			"Install it, or name it in the plug-in's key smi."))
	}
	if !exists(root, "dev/nvidia-uvm") && (root != "/" || !isInstalled("nvidia-modprobe")) {
		findings = append(findings, warn("/dev/nvidia-uvm is missing, and a confined task cannot make it, so CUDA will fail", "Install nvidia-modprobe."))
	}
	return findings
}

// Persistence warns of NVIDIA GPUs that the driver lets go of while they are idle.
func Persistence(devices []api.Device) []Finding {
	if !slices.ContainsFunc(devices, func(d api.Device) bool {
		return d.Attributes["vendor"] == "nvidia" && d.Attributes["persistence"] == "disabled"
	}) {
		return nil
	}
	return []Finding{warn("persistence mode is off, so each run of nvidia-smi and each CUDA program first starts the GPUs, which can take half a minute",
		"Run nvidia-persistenced with --persistence-mode, or nvidia-smi -pm 1 at each boot.")}
}

func checkAMD(root string) []Finding {
	findings := checkBus(root, vendorAMD, "amdgpu")
	if !exists(root, "dev/kfd") {
		return append(findings, warn("the plug-in amd is enabled, and /dev/kfd is missing", "Install ROCm's driver, and run modprobe amdgpu."))
	}
	return append(findings, ok("ROCm's driver is loaded"))
}

// checkBus finds a vendor's GPUs that do not have its driver.
func checkBus(root, vendor, driver string) (findings []Finding) {
	bus := filepath.Join(root, "sys/bus/pci/devices")
	functions, _ := os.ReadDir(bus) // a host may have no PCI
	for _, function := range functions {
		read := func(name string) string {
			text, _ := os.ReadFile(filepath.Join(bus, function.Name(), name))
			return strings.TrimSpace(string(text))
		}
		const display, accelerator = "0x03", "0x12"
		if read("vendor") != vendor || !slices.Contains([]string{display, accelerator}, fmt.Sprintf("%.4s", read("class"))) {
			continue
		}
		remedy := fmt.Sprintf("If it is meant for tasks, install the driver %s and see that it loads.", driver)
		if target, err := os.Readlink(filepath.Join(bus, function.Name(), "driver")); err != nil {
			findings = append(findings, warn("the GPU at "+function.Name()+" has no driver", remedy))
		} else if bound := filepath.Base(target); bound != driver {
			findings = append(findings, warn(fmt.Sprintf("the GPU at %s has the driver %s", function.Name(), bound), remedy+" Keep "+bound+" off it."))
		}
	}
	return findings
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}

func isInstalled(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
