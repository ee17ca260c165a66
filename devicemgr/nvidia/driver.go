package nvidia

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hotbay/hotbay/devicemgr/internal/pci"
	"github.com/hotbay/hotbay/internal/leaf/pathwatch"
)

// readDriver fails with [fs.ErrNotExist] only if there is no driver.
func (p *Plugin) readDriver() ([]*gpu, error) {
	dir := p.path("proc/driver/nvidia/gpus")
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var gpus []*gpu
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(dir, entry.Name(), "information"))
		info := parseText(text)
		g := &gpu{Address: pci.Address(entry.Name()), UUID: info.uuid("gpu_uuid"), Minor: info.number("device_minor")}
		g.Attributes = map[string]string{"model": info.get("model")}
		g.gpuInstances, _ = pathwatch.Expand(p.path("proc/driver/nvidia/capabilities/gpu"+g.Minor, "mig"), "gi*")
		g.Partitioned = len(g.gpuInstances) > 0
		switch {
		case info.get("gpu_excluded") == "Yes":
			continue
		case err != nil:
			g.Lost = fmt.Sprintf("the driver does not describe it: %v", err)
		case pci.Unreachable(p.path("sys"), g.Address):
			g.Lost = "it has fallen off the bus"
		}
		gpus = append(gpus, g)
	}
	return gpus, nil
}

// readCapabilities maps names such as "gpu0/gi1/access" to minor numbers.
func (p *Plugin) readCapabilities() map[string]string {
	text, _ := os.ReadFile(p.path("proc/driver/nvidia-caps/mig-minors")) // each instance then says so
	minors := map[string]string{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) == 2 {
			minors[fields[0]] = fields[1]
		}
	}
	return minors
}
