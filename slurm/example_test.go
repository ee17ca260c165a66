package slurm_test

import (
	"context"
	"fmt"
	"log"

	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/slurm"
)

// A site with no Reap only looks.
func ExampleOpen() {
	registry := devicemgr.Observe("/run/hotbay", "/var/lib/hotbay")
	defer registry.Close()
	site, err := slurm.Open(slurm.Options{Config: slurm.Config{Node: "node1"}, Registry: registry, RunDir: "/run/hotbay"})
	if err != nil {
		log.Print(err)
		return
	}
	defer site.Close()

	site.Settle(context.Background())
	report, _ := registry.Snapshot()
	fmt.Println(report.Slurm.Node.State, report.Slurm.Node.Held.CPUs)
}
