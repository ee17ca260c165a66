package nvidia

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// harmlessXIDs are those that NVIDIA's device plug-in for Kubernetes puts down to the
// application, and 154, which only announces the recovery action.
var harmlessXIDs = []int{13, 31, 43, 45, 68, 109, 154}

// memoryXIDs are about ECC errors and remapping, whose state the driver reports.
var memoryXIDs = []int{48, 63, 64, 92, 94, 95, 140}

var (
	// A priority of one digit is the kernel's own.
	driverRecord = pattern(`^\d,(\d+),[^;]*;NVRM: (.*)`)
	xidMessage   = pattern(`^Xid \((?:PCI:)?([[:xdigit:]]+:[[:xdigit:]]+:[[:xdigit:]]+)(?: GPU-I:(\d{1,4}))?[^)]*\): (\d{1,4})\b`)
)

// xidLog has the critical errors that the driver has written to the kernel's log. It
// remembers them when the log has moved on.
type xidLog struct {
	Boot string `json:"boot"`
	// Next is the number of the first record that has not been read.
	Next uint64 `json:"next"`
	// before is Next as it was at the last reading.
	before uint64
	// Errors are by PCI address, less the function.
	Errors map[string][]xid `json:"errors"`
}

type xid struct {
	Code int `json:"code"`
	// GPUInstance is "" if it concerns the whole GPU.
	GPUInstance string `json:"gpu_instance,omitzero"`
	// Record is the number of the latest that had it.
	Record uint64 `json:"record"`
}

// follow returns the log with the records that have come since. A kernel log that cannot
// be read, as by any user but root on most hosts, has none.
func (l xidLog) follow(kmsg, boot string) xidLog {
	next := xidLog{Boot: boot, Errors: map[string][]xid{}}
	if l.Boot == boot {
		next.Next, next.before = l.Next, l.Next
		for slot, all := range l.Errors {
			next.Errors[slot] = slices.Clone(all)
		}
	}
	fd, err := unix.Open(kmsg, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return next
	}
	defer unix.Close(fd)
	lines := bufio.NewScanner(kernelLog(fd))
	lines.Buffer(make([]byte, 64<<10), 0) // each read needs room for a whole record
	for lines.Scan() {
		next.add(lines.Text())
	}
	return next
}

func (l *xidLog) add(line string) {
	record := driverRecord().FindStringSubmatch(line)
	if record == nil {
		return
	}
	number, _ := strconv.ParseUint(record[1], 10, 63)
	if number < l.Next {
		return
	}
	l.Next = number + 1
	if strings.HasPrefix(record[2], "loading NVIDIA") {
		clear(l.Errors)
	}
	parts := xidMessage().FindStringSubmatch(record[2])
	if parts == nil {
		return
	}
	slot, x := strings.ToLower(parts[1]), xid{Record: number}
	x.Code, _ = strconv.Atoi(parts[3])
	if id, err := strconv.Atoi(parts[2]); err == nil {
		x.GPUInstance = strconv.Itoa(id)
	}
	if !slices.Contains(harmlessXIDs, x.Code) {
		isRepeated := func(old xid) bool { return old.Code == x.Code && old.GPUInstance == x.GPUInstance }
		l.Errors[slot] = append(slices.DeleteFunc(l.Errors[slot], isRepeated), x)
	}
}

// apply gives a GPU its faults. It forgets those from which the driver says that the GPU has
// recovered, but not in the reading that finds them, since the driver may need a moment.
func (l *xidLog) apply(g *gpu) {
	slot, _, _ := strings.Cut(g.Address, ".")
	l.Errors[slot] = slices.DeleteFunc(l.Errors[slot], func(x xid) bool {
		return x.Record < l.before && (g.needsNoRecovery || g.hasSoundMemory && slices.Contains(memoryXIDs, x.Code))
	})
	for _, x := range l.Errors[slot] {
		g.Faults = append(g.Faults, fault{FaultKind(fmt.Sprint(FaultXID, "-", x.Code)), fmt.Sprint("the driver has logged Xid ", x.Code), x.GPUInstance})
	}
}

// kernelLog is a descriptor of /dev/kmsg. An [os.File] would wait at its end.
type kernelLog int

func (fd kernelLog) Read(p []byte) (int, error) {
	for {
		switch n, err := unix.Read(int(fd), p); {
		case errors.Is(err, unix.EPIPE), errors.Is(err, unix.EINTR): // the first means that records were overwritten
		case n <= 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
}
