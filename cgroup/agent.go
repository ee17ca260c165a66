package cgroup

import (
	"os"
	"path/filepath"
	"regexp"
)

// agentContainer returns the container around a v2 cgroup, if that is where a Mesos
// agent has put the caller: ROOT/CONTAINER_ID/leaf. The agent's limits and device
// rules are on the container, so groups may stand beside the leaf.
//
// They must not be below it. An agent that restarts takes each cgroup that it finds
// for a nested container, and gives up unless it can make that container's cgroup.
// For CONTAINER_ID/NAME, that is CONTAINER_ID/mesos/NAME: it makes this decoy, destroys
// it, and leaves the group alone. So all it needs is the folder "mesos", which it takes
// for the container itself and keeps. Below the leaf, each restart would use up the
// folders that the next one needs.
func agentContainer(own place) (place, bool) {
	if inLeaf, _ := regexp.MatchString(`/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/leaf$`, own.path); !inLeaf {
		return place{}, false
	}
	container := place{own.mount, filepath.Dir(own.path)}
	return container, os.MkdirAll(filepath.Join(container.dir(), "mesos"), 0o755) == nil
}
