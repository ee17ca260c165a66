package nvidia

import (
	"testing"

	"github.com/hotbay/hotbay/api"
)

// Whatever nvidia-smi prints, what is made of it must pass as an inventory, or one
// odd line would withhold every GPU.
func FuzzSMI(f *testing.F) {
	f.Add("GPU 00000000:01:00.0\n    Product Name : A100\n    Minor Number : 0\n    FB Memory Usage\n        Total : 40960 MiB\n")
	f.Add(`<?xml version="1.0"?><log><gpu><uuid>GPU-a</uuid><mig_devices><mig_device><index>0</index></mig_device></mig_devices></gpu></log>`)
	f.Add("GPU 0: A100 (UUID: GPU-a)\n  MIG 1g.5gb Device 0: (UUID: MIG-c)\nGPU 1: A100 (UUID: GPU-b)\n")
	f.Add("\tGPU0\tGPU1\tCPU Affinity\nGPU0\t X \tNV12\t0-7\nGPU1\tNV12\t X \t0-7\n")
	f.Fuzz(func(t *testing.T, output string) {
		a, b := &gpu{UUID: "GPU-a", Attributes: map[string]string{}}, &gpu{UUID: "GPU-b", Attributes: map[string]string{}}
		readList(output, []*gpu{a, b})
		readTopology(output, map[string]*gpu{"GPU0": a, "GPU1": b})
		root, _ := parseXML([]byte(output))
		for _, report := range append(root.all("gpu"), parseText([]byte(output)).all("gpu")...) {
			a.read(report, "/nowhere")
		}
		(&xidLog{Errors: map[string][]xid{}}).add(output)
		item := api.Item{ID: "a", Class: ClassGPU, Attributes: a.Attributes, Topology: a.Topology}
		if err := (api.Inventory{Devices: []api.Item{item}, Figures: map[string]api.Figures{"a": a.Figures}}).Check(); err != nil {
			t.Error(err)
		}
	})
}
