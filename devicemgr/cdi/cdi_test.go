package cdi

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed/gputree"
)

const fpgas = `cdiVersion: 0.5.0
kind: vendor.com/fpga
containerEdits:
  env: [VENDOR=1]
  deviceNodes: [{path: /dev/ctl}]
  hooks: [{hookName: createContainer, path: /bin/hook}]
devices:
  - name: a
    containerEdits: {env: [CARD=a], deviceNodes: [{path: /dev/a}]}
  - name: b
    containerEdits:
      deviceNodes: [{path: /dev/card, hostPath: /dev/b, permissions: r}]
      mounts: [{hostPath: /lib/x, containerPath: /lib/x}]
`

func expect(t *testing.T, p *Plugin, problem string, want ...string) {
	t.Helper()
	inv, err := p.Discover(t.Context(), api.Inventory{})
	var got []string
	for _, d := range inv.Devices {
		got = append(got, strings.TrimSpace(fmt.Sprint(d.ID, d.Nodes, d.SharedNodes, d.Env, d.Attributes["cdi.unapplied"], " ", d.Unhealthy)))
	}
	if err != nil || !slices.Equal(got, want) || !strings.Contains(fmt.Sprint(inv.Problems), problem) {
		t.Errorf("%v %q\n got %q\nwant %q", err, inv.Problems, got, want)
	}
}

func TestSpecsAreAppliedAsFarAsTheyCanBe(t *testing.T) {
	tree := gputree.New(t)
	p := &Plugin{Dirs: []string{tree.Root + "/etc", tree.Root + "/run"}}
	expect(t, p, "[]")

	tree.Write("etc/fpga.yaml", fpgas)
	tree.Write("etc/README", "not a spec")
	const a = "vendor.com_fpga-a[/dev/a] [/dev/ctl] map[CARD:a VENDOR:1]hooks"
	const b = "vendor.com_fpga-b[/dev/b] [/dev/ctl] map[VENDOR:1]hooks, mounts, node paths that differ from the host's "
	expect(t, p, "fpga.yaml: tasks get its nodes and variables, but not its hooks, mounts, node paths",
		a, b+`its spec allows only "r" on /dev/b, and a task would get rw`)

	tree.Write("etc/fpga.yaml", fpgas[:70])
	broken := tree.Root + "/etc/fpga.yaml cannot be read"
	expect(t, p, "fpga.yaml", a+" "+broken, b+broken)

	tree.Write("run/b.json", `{"cdiVersion":"0.5.0","kind":"vendor.com/fpga","devices":[{"name":"b","containerEdits":{"deviceNodes":[{"path":"/dev/new"}]}}]}`)
	expect(t, p, "", a+" "+broken, "vendor.com_fpga-b[/dev/new] [] map[]")
}
