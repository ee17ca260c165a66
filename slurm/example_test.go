package slurm_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/slurm"
)

// A site with no Reap is read-only, and needs no privileges. Here a script stands in
// for Slurm's commands. With a real Slurm, leave out Path.
func ExampleOpen() {
	dir, err := os.MkdirTemp("", "example-")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	const script = `#!/bin/sh
case "$*" in *"show node"*)
	echo NodeName=node1 State=MIXED Partitions=main CPUTot=8 CPUAlloc=2 RealMemory=8192 AllocMem=0 "Gres=(null)"
esac`
	for _, command := range []string{"scontrol", "squeue", "sinfo"} {
		if err := os.WriteFile(filepath.Join(dir, command), []byte(script), 0o755); err != nil {
			log.Panic(err)
		}
	}

	registry := devicemgr.Observe(dir, dir)
	defer registry.Close()
	config := slurm.Config{Node: "node1", Policy: slurm.Watch, Path: []string{dir}}
	site, err := slurm.Open(slurm.Options{Config: config, Registry: registry, RunDir: dir})
	if err != nil {
		log.Panic(err)
	}
	defer site.Close()

	site.Settle(context.Background())
	report, _ := registry.Snapshot()
	fmt.Println(report.Slurm.Node.State, report.Slurm.Node.Held.CPUs)
	// Output: mixed 2
}
