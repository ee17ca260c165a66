package shim

import (
	"fmt"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// The runtime's other threads stay root until the exec, and a tracer could make them run anything.
// For a user other than root, the kernel rules that out by itself unless fs.suid_dumpable is 1.
func TestTheTasksUserCannotTraceAShim(t *testing.T) {
	for _, id := range []int{0, 65534} {
		t.Run(fmt.Sprint(id), func(t *testing.T) {
			if _, inside := inOwnNamespace(t); !inside {
				return
			}
			runtime.LockOSThread()
			must(t, Plan{UID: id, GID: id}.dropPrivileges(true))
			if dumpable, err := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0); dumpable != 0 {
				t.Errorf("it is dumpable: %d, %v", dumpable, err)
			}
			if uid, effective, saved := unix.Getresuid(); [3]int{uid, effective, saved} != [3]int{id, id, id} {
				t.Errorf("its uids are %d, %d and %d", uid, effective, saved)
			}
		})
	}
}
