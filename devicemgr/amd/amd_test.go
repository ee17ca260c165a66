package amd

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed/gputree"
)

const topology = "sys/class/kfd/kfd/topology"

func discover(t *testing.T, root string) (lines []string) {
	t.Helper()
	inv, err := Plugin{Root: root}.Discover(t.Context(), api.Inventory{})
	if err == nil {
		err = inv.Check()
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range inv.Devices {
		line := fmt.Sprint(d.ID, " ", d.Nodes, d.SharedNodes, d.Attributes, d.Topology.Group, " links:", len(d.Topology.Links))
		if d.Topology.NUMANode != nil {
			line += fmt.Sprint(" numa:", *d.Topology.NUMANode)
		}
		lines = append(lines, strings.ReplaceAll(line, root, ""))
	}
	slices.Sort(lines)
	return lines
}

func TestWholeAndDividedGPUs(t *testing.T) {
	tree := gputree.New(t)
	if got := discover(t, tree.Root); got != nil {
		t.Errorf("without a driver: got %q", got)
	}
	for node, text := range []string{
		"simd_count 0",
		"simd_count 8\ndrm_render_minor 128\nlocation_id 768\ngfx_target_version 110000",
		"simd_count 8\ndrm_render_minor 136\nlocation_id 1280\nunique_id 255\nhive_id 7",
		"simd_count 8\ndrm_render_minor 137\nlocation_id 1281\nunique_id 255\nhive_id 7",
	} {
		tree.Write(fmt.Sprintf("%s/nodes/%d/properties", topology, node), text+"\n")
	}
	tree.Write(topology+"/nodes/1/mem_banks/0/properties", "heap_type 1\nsize_in_bytes 25769803776\n")
	tree.Write("sys/bus/pci/devices/0000:03:00.0/product_name", "Radeon\n")
	tree.Write("sys/bus/pci/devices/0000:05:00.0/numa_node", "1\n")
	want := []string{
		"amd-00000000000000ff-p0 [/dev/dri/renderD136] [/dev/kfd] map[gpu:amd-00000000000000ff partition:0 pci:0000:05:00.0 vendor:amd]xgmi-0000000000000007 links:1 numa:1",
		"amd-00000000000000ff-p1 [/dev/dri/renderD137] [/dev/kfd] map[gpu:amd-00000000000000ff partition:1 pci:0000:05:00.0 vendor:amd]xgmi-0000000000000007 links:1 numa:1",
		"amd-0000_03_00.0 [/dev/dri/renderD128] [/dev/kfd] map[arch:gfx1100 memory:24576MiB model:Radeon pci:0000:03:00.0 vendor:amd] links:0",
	}
	if got := discover(t, tree.Root); !slices.Equal(got, want) {
		t.Errorf("\n got %q\nwant %q", got, want)
	}
}

func TestRealGPUs(t *testing.T) {
	for file, c := range map[string]struct {
		into string
		// counts are of the devices whose line has each text.
		counts map[string]int
	}{
		"kfd-mi210-xgmi-pcie.tar.gz": {topology, map[string]int{
			"": 8, "arch:gfx90a compute_units:104": 8, "partition": 0, fmt.Sprintf("xgmi-%x", uint64(12609507387757274807)): 4, fmt.Sprintf("xgmi-%x", uint64(18091350218769748594)): 4,
			fmt.Sprintf("amd-%x [/dev/dri/renderD129] [/dev/kfd]", uint64(5847760019078012339)): 1, "pci:0000:43:00.0": 1,
		}},
		"kfd-mi300-cpx.tar.gz": {filepath.Dir(topology), map[string]int{
			"": 63, "arch:gfx942 compute_units:38": 63, "partition:0 ": 8, "partition:7 ": 7, "links:7": 56, "pci:0000:05:00.0": 8,
			fmt.Sprintf("amd-%x-p3 [/dev/dri/renderD131]", uint64(16404946649897475633)): 1,
		}},
	} {
		archive, root := filepath.Join(gputree.Captures(t), file), t.TempDir()
		if err := os.MkdirAll(filepath.Join(root, c.into), 0o755); err != nil {
			t.Fatal(err)
		}
		if out, err := exec.Command("tar", "-xzf", archive, "-C", filepath.Join(root, c.into), "--no-same-owner").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		_ = exec.Command("chmod", "-R", "u+w", root).Run() // so that it can be removed
		lines, ids := discover(t, root), map[string]bool{}
		for _, line := range lines {
			ids[strings.Fields(line)[0]] = true
		}
		for text, want := range c.counts {
			if got := len(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !strings.Contains(line, text) })); got != want || len(ids) != len(lines) {
				t.Errorf("%s: %d devices have %q, want %d; there are %d ids", file, got, text, want, len(ids))
			}
		}
	}
}

func TestPartitionsWithIDsOfTheirOwnAndVirtualFunctions(t *testing.T) {
	tree := gputree.New(t)
	for node, text := range []string{
		"drm_render_minor 128\nlocation_id 1280\nunique_id 16", "drm_render_minor 129\nlocation_id 1281\nunique_id 17",
		"drm_render_minor 136\nlocation_id 1537\nunique_id 32", "drm_render_minor 137\nlocation_id 1538\nunique_id 33",
	} {
		tree.Write(fmt.Sprintf("%s/nodes/%d/properties", topology, node), "simd_count 8\n"+text+"\n")
	}
	tree.Write("sys/bus/pci/devices/0000:05:00.0/numa_node", "1\n")
	tree.Write("sys/bus/pci/devices/0000:06:00.1/drm/renderD136/dev", "")
	tree.Write("sys/bus/pci/devices/0000:06:00.2/drm/renderD137/dev", "")
	want := []string{
		"amd-0000000000000010 [/dev/dri/renderD128] [/dev/kfd] map[gpu:amd-0000000000000010 partition:0 pci:0000:05:00.0 vendor:amd] links:1 numa:1",
		"amd-0000000000000011 [/dev/dri/renderD129] [/dev/kfd] map[gpu:amd-0000000000000010 partition:1 pci:0000:05:00.0 vendor:amd] links:1 numa:1",
		"amd-0000000000000020 [/dev/dri/renderD136] [/dev/kfd] map[pci:0000:06:00.1 vendor:amd] links:0",
		"amd-0000000000000021 [/dev/dri/renderD137] [/dev/kfd] map[pci:0000:06:00.2 vendor:amd] links:0",
	}
	if got := discover(t, tree.Root); !slices.Equal(got, want) {
		t.Errorf("\n got %q\nwant %q", got, want)
	}
}

func TestFiguresAndUseOutsideHotbay(t *testing.T) {
	tree := gputree.New(t)
	for file, content := range map[string]string{
		topology + "/nodes/1/properties": "simd_count 8\nlocation_id 768\nunique_id 1", topology + "/nodes/1/gpu_id": "111",
		topology + "/nodes/2/properties": "simd_count 8\nlocation_id 1024\nunique_id 2", topology + "/nodes/2/gpu_id": "222",
		"sys/class/kfd/kfd/proc/42/queues/0/gpuid": "222", "sys/class/kfd/kfd/proc/43/queues/0/gpuid": "111",
		"sys/bus/pci/devices/0000:03:00.0/gpu_busy_percent": "75", "sys/bus/pci/devices/0000:03:00.0/mem_info_vram_used": "4096",
		"sys/bus/pci/devices/0000:03:00.0/hwmon/hwmon3/temp2_input": "61500",
	} {
		tree.Write(file, content+"\n")
	}
	tree.AddProcess(42, "train", "/")
	tree.AddProcess(43, "train", "/hotbay-abcdefgh2345-1")
	inv, err := Plugin{Root: tree.Root}.Discover(t.Context(), api.Inventory{})
	const want = "map[amd-0000000000000002:{root, with train (pid 42) false}] map[memory_used_bytes:4096 temperature_celsius:61.5 utilization:0.75]"
	if got := fmt.Sprint(inv.InUse, inv.Figures["amd-0000000000000001"]); err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}
