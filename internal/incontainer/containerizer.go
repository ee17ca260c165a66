package incontainer

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/cgroups"
)

// updateTimeout is ten of the pauses after which the agent looks for its new
// container. Apache Mesos makes no update on cgroup v2, so it always passes there.
const updateTimeout = 5 * time.Second

// MesosContainer is the memory cgroup that an agent's Docker containerizer has
// made for this process. The zero value stands for none, and does nothing.
type MesosContainer struct {
	dir     string
	unified bool
}

// FindMesosContainer must be called before this process moves to another cgroup.
func FindMesosContainer() MesosContainer {
	if os.Getenv("MESOS_CONTAINER_NAME") == "" {
		return MesosContainer{}
	}
	own, _ := cgroups.ParseCgroupFile("/proc/self/cgroup") // no cgroup then has this process
	c := MesosContainer{dir: filepath.Join(cgroupRoot, own[""]), unified: true}
	if path, onV1 := own["memory"]; onV1 {
		c = MesosContainer{dir: filepath.Join(cgroupRoot, "memory", path)}
	}
	if !c.hasThisProcess() {
		return MesosContainer{}
	}
	return c
}

func (c MesosContainer) read(file string) string {
	data, _ := os.ReadFile(filepath.Join(c.dir, file)) // a controller may be missing
	return strings.TrimSpace(string(data))
}

func (c MesosContainer) hasThisProcess() bool {
	return slices.Contains(strings.Fields(c.read("cgroup.procs")), strconv.Itoa(os.Getpid()))
}

// AwaitFirstUpdate returns once the agent has seen the container start. The agent
// then sets the limits to the executor's own resources, whatever tasks it has
// delivered meanwhile, and Clusterd lowers them to do so.
func (c MesosContainer) AwaitFirstUpdate() {
	giveUp := time.Now().Add(updateTimeout)
	for c.dir != "" && c.lacksUpdate() && time.Now().Before(giveUp) {
		time.Sleep(10 * time.Millisecond)
	}
}

// lacksUpdate goes by the soft limit, which an update sets and Docker does not.
func (c MesosContainer) lacksUpdate() bool {
	if c.unified {
		return c.read("memory.low") == "0"
	}
	const unlimited = 1 << 62 // the exact value depends on the page size
	soft, _ := strconv.ParseUint(c.read("memory.soft_limit_in_bytes"), 10, 64)
	return soft >= unlimited
}

// LiftLimits removes the container's caps on memory and CPU if this process has
// moved into a child, as it does on cgroup v2 to give each task limits of its own.
// No agent raises the caps after that, so all tasks would share the executor's
// first few megabytes.
func (c MesosContainer) LiftLimits() error {
	if !c.unified || c.hasThisProcess() {
		return nil
	}
	return errors.Join(c.lift("memory.max"), c.lift("cpu.max"))
}

func (c MesosContainer) lift(name string) error {
	file, err := os.OpenFile(filepath.Join(c.dir, name), os.O_WRONLY|os.O_TRUNC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = file.WriteString("max")
	return errors.Join(err, file.Close())
}
