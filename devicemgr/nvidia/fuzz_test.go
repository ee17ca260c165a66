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
		a, b := &gpu{uuid: "GPU-a", attributes: map[string]string{}}, &gpu{uuid: "GPU-b", attributes: map[string]string{}}
		readList([]byte(output), []*gpu{a, b})
		readTopology(output, map[string]*gpu{"GPU0": a, "GPU1": b})
		root, _ := parseXML([]byte(output))
		for _, report := range append(root.all("gpu"), parseText([]byte(output)).all("gpu")...) {
			a.read(report)
		}
		if err := (api.Inventory{Devices: []api.Item{{ID: "a", Class: ClassGPU, Attributes: a.attributes, Topology: a.topology}}}).Check(); err != nil {
			t.Error(err)
		}
	})
}
