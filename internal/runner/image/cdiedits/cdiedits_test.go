package cdiedits

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/internal/testbed/gputree"
)

const fpgas = `cdiVersion: 0.5.0
kind: vendor.com/fpga
containerEdits: {env: [VENDOR=%s]}
devices:
  - name: a
    containerEdits:
      deviceNodes: [{path: /dev/card, hostPath: /dev/a}]
      mounts: [{hostPath: /lib/x, containerPath: /x, options: [ro, bind]}]
  - name: b
    containerEdits:
      mounts: [{hostPath: /lib/x, containerPath: /x, options: [ro]}, {hostPath: /var/b, containerPath: /b}]
  - name: odd
    containerEdits:
      mounts: [{hostPath: tmpfs, containerPath: /t, type: tmpfs}]
`

func TestEditsComeOnceFromTheSpecThatWins(t *testing.T) {
	tree := gputree.New(t)
	tree.Write("etc/fpga.yaml", fmt.Sprintf(fpgas, "old"))
	tree.Write("run/fpga.yaml", fmt.Sprintf(fpgas, "new"))
	tree.Write("run/.draft.yaml", fmt.Sprintf(fpgas, "hidden")) // which the plug-in skips too
	tree.Write("run/broken.yaml", "{")
	dirs := []string{tree.Root + "/etc", tree.Root + "/run"}

	for names, want := range map[string]string{
		"vendor.com/fpga":                     "{[VENDOR=new] [] [] map[]}",
		"vendor.com/fpga=a vendor.com/fpga=b": "{[VENDOR=new] [{/lib/x /x false} {/var/b /b true}] [] map[/dev/a:/dev/card]}",
	} {
		if got, err := For(dirs, strings.Fields(names)); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%s: got %v and %v, want %s", names, got, err, want)
		}
	}
	if _, err := For(dirs, []string{"vendor.com/fpga=odd"}); !errors.Is(err, ErrUnsupported) {
		t.Errorf("a tmpfs mount: got %v", err)
	}
	if _, err := For(dirs, []string{"vendor.com/fpga=c"}); err == nil || !strings.Contains(err.Error(), "broken.yaml") {
		t.Errorf("a device that may be in a broken spec: got %v", err)
	}
}
