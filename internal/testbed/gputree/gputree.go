// Package gputree makes up the files of an NVIDIA driver, and an nvidia-smi that
// answers from files, for tests.
package gputree

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// smi notes its arguments and runs the file named after them, or else prints it.
const smi = `#!/bin/sh
cd "${0%/*}"
echo "$*" >>calls
if [ -e "$*.sh" ]; then exec sh "./$*.sh"; fi
exec cat "./$*"
`

// Tree is a folder with proc, sys and dev in it.
type Tree struct {
	t    *testing.T
	Root string
}

// GPU is what the driver knows of one.
type GPU struct {
	// Address is as procfs writes it, such as 0000:3b:00.0.
	Address, UUID          string
	Minor, NUMA, Mebibytes int
	// XML is more for its part of nvidia-smi's report.
	XML string
}

// New makes a tree with no GPU.
func New(t *testing.T) Tree {
	t.Helper()
	tree := Tree{t, t.TempDir()}
	tree.Write("smi/nvidia-smi", smi)
	return tree
}

// SMI is the path of its nvidia-smi.
func (tree Tree) SMI() string { return filepath.Join(tree.Root, "smi/nvidia-smi") }

// Write replaces a file in one step. Any file may be run.
func (tree Tree) Write(path, content string) {
	tree.t.Helper()
	tree.put(path, func(draft string) error { return os.WriteFile(draft, []byte(content), 0o755) })
}

// Link makes a link, as to a real node.
func (tree Tree) Link(path, target string) {
	tree.t.Helper()
	tree.put(path, func(draft string) error { return os.Symlink(target, draft) })
}

func (tree Tree) put(path string, create func(draft string) error) {
	tree.t.Helper()
	path, draft := filepath.Join(tree.Root, path), filepath.Join(tree.Root, "draft")
	for _, err := range []error{os.MkdirAll(filepath.Dir(path), 0o755), create(draft), os.Rename(draft, path)} {
		if err != nil {
			tree.t.Fatal(err)
		}
	}
}

// Answer sets what nvidia-smi prints for those arguments.
func (tree Tree) Answer(args, output string) {
	tree.t.Helper()
	tree.Write("smi/"+args, output)
	_ = os.Remove(filepath.Join(tree.Root, "smi", args+".sh"))
}

// Misbehave has nvidia-smi run a script for those arguments.
func (tree Tree) Misbehave(args, script string) {
	tree.t.Helper()
	tree.Write("smi/"+args+".sh", script)
}

// Calls has one line for each run of nvidia-smi.
func (tree Tree) Calls() string {
	calls, _ := os.ReadFile(filepath.Join(tree.Root, "smi/calls"))
	return string(calls)
}

// Drive puts GPUs into procfs and sysfs.
func (tree Tree) Drive(gpus ...GPU) {
	tree.t.Helper()
	for _, g := range gpus {
		tree.Write("proc/driver/nvidia/gpus/"+g.Address+"/information", fmt.Sprintf(
			"Model: \t\t Made-up GPU\nIRQ:   \t\t 42\nGPU UUID: \t %s\nBus Location: \t %s\nDevice Minor: \t %d\nGPU Excluded:\t No\n", g.UUID, g.Address, g.Minor))
		tree.Write("sys/bus/pci/devices/"+g.Address+"/numa_node", fmt.Sprintln(g.NUMA))
	}
}

// Install is Drive, and has nvidia-smi describe the GPUs in that order. Those on
// one NUMA node are linked with NVLink.
func (tree Tree) Install(gpus ...GPU) {
	tree.t.Helper()
	tree.Drive(gpus...)
	document := func(body string) string {
		return "<?xml version=\"1.0\" ?>\n<nvidia_smi_log>" + body + "</nvidia_smi_log>\n"
	}
	var all, list, heading, matrix string
	for i, g := range gpus {
		own := fmt.Sprintf("<gpu><uuid>%s</uuid><minor_number>%d</minor_number><pci><pci_bus_id>0000%s</pci_bus_id></pci>"+
			"<fb_memory_usage><total>%d MiB</total></fb_memory_usage>%s</gpu>", g.UUID, g.Minor, strings.ToUpper(g.Address), g.Mebibytes, g.XML)
		tree.Answer("-q -x -i "+g.Address, document(own))
		all += own
		list += fmt.Sprintf("GPU %d: Made-up GPU (UUID: %s)\n", i, g.UUID)
		heading += fmt.Sprintf("\tGPU%d", i)
		matrix += fmt.Sprintf("GPU%d", i)
		for _, peer := range gpus {
			switch {
			case peer == g:
				matrix += "\t X "
			case peer.NUMA == g.NUMA:
				matrix += "\tNV2"
			default:
				matrix += "\tSYS"
			}
		}
		matrix += fmt.Sprintf("\t0-7\t%d\t\tN/A\n", g.NUMA)
	}
	tree.Answer("-q -x", document(all))
	tree.Answer("-L", list)
	tree.Answer("topo -m", "\x1b[4m"+heading+"\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m\n"+matrix)
}

// With returns the GPU with that XML.
func (g GPU) With(xml string) GPU {
	g.XML = xml
	return g
}

// Processes is the XML for processes of one type, such as C for compute.
func Processes(kind string, mebibytes int, pids ...int) string {
	var all string
	for _, pid := range pids {
		all += fmt.Sprintf("<process_info><pid>%d</pid><type>%s</type><used_memory>%d MiB</used_memory></process_info>", pid, kind, mebibytes)
	}
	return "<processes>" + all + "</processes>"
}

// AddProcess puts one of root's into procfs, in that cgroup and with those variables.
func (tree Tree) AddProcess(pid int, program, cgroup string, env ...string) {
	tree.t.Helper()
	for name, content := range map[string]string{
		"status": "Name:\tx\nUid:\t0\t0\t0\t0\n", "comm": fmt.Sprintf("%.15s\n", program), "cmdline": "/usr/bin/" + program + "\x00-v\x00",
		"cgroup": "0::" + cgroup + "\n", "environ": strings.Join(env, "\x00"),
	} {
		tree.Write(fmt.Sprintf("proc/%d/%s", pid, name), content)
	}
}

// Captures returns the folder of recordings from real GPUs, or skips the test.
// They are other people's, and so are kept beside the repository.
func Captures(t *testing.T) string {
	t.Helper()
	dir := os.Getenv("HOTBAY_GPU_CAPTURES")
	if _, err := os.Stat(dir); err != nil {
		t.Skip("needs recordings of real GPUs in $HOTBAY_GPU_CAPTURES")
	}
	return dir
}
