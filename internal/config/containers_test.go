package config

import (
	"reflect"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/cgroup"
)

func TestContainersSection(t *testing.T) {
	c, err := Parse("c.yaml", []byte("containers: {runtime: docker, command: [docker, -H, 'unix:///x'], pull: true, cdi_dirs: [/cdi]}\nstate_dir: /s"))
	want := &cgroup.Containers{Runtime: "docker", Command: []string{"docker", "-H", "unix:///x"}, Pull: true, Dir: "/s/containers"}
	if err != nil || !reflect.DeepEqual(c.Containers, want) || !reflect.DeepEqual(c.Executor.CDIDirs, []string{"/cdi"}) {
		t.Errorf("got %+v, %+v and %v", c.Containers, c.Executor, err)
	}
	for text, mention := range map[string]string{
		"containers:":                "c.yaml:1: containers: needs runtime",
		"containers: {runtime: lxc}": "containers.runtime: expected podman or docker",
		"containers: {runtime: podman, command: podman}":     "containers.command: expected a list",
		"containers: {runtime: podman, command: [./podman]}": "its absolute path",
		"isolation: none\ncontainers: {runtime: podman}":     "c.yaml:2: containers: images need isolation",
	} {
		if _, err := Parse("c.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("%q: got %v, want %q", text, err, mention)
		}
	}
}
