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

var (
	// A priority of one digit is the kernel's own.
	driverRecord = pattern(`^\d,(\d+),[^;]*;NVRM: (.*)`)
	xidMessage   = pattern(`^Xid \((?:PCI:)?([[:xdigit:]]+:[[:xdigit:]]+:[[:xdigit:]]+)[^)]*\): (\d{1,4})\b`)
)

// xidLog has the critical errors that the driver has written to the kernel's log. It
// remembers them when the log has moved on.
type xidLog struct {
	Boot string `json:"boot"`
	// Next is the number of the first record that has not been read.
	Next uint64 `json:"next"`
	// Codes are by PCI address, less the function.
	Codes map[string][]int `json:"codes"`
}

// follow returns the log with the records that have come since. A kernel log that cannot
// be read, as by any user but root on most hosts, has none.
func (l xidLog) follow(kmsg, boot string) xidLog {
	next := xidLog{Boot: boot, Codes: map[string][]int{}}
	if l.Boot == boot {
		next.Next = l.Next
		for slot, codes := range l.Codes {
			next.Codes[slot] = slices.Clone(codes)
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
		clear(l.Codes)
	} else if xid := xidMessage().FindStringSubmatch(record[2]); xid != nil {
		slot := strings.ToLower(xid[1])
		if code, _ := strconv.Atoi(xid[2]); !slices.Contains(harmlessXIDs, code) && !slices.Contains(l.Codes[slot], code) {
			l.Codes[slot] = append(l.Codes[slot], code)
		}
	}
}

// apply gives a GPU its faults, or forgets them if the driver has since found it well.
func (l *xidLog) apply(g *gpu) {
	slot, _, _ := strings.Cut(g.Address, ".")
	if g.needsNoRecovery {
		delete(l.Codes, slot)
	}
	for _, code := range l.Codes[slot] {
		g.Faults = append(g.Faults, fault{FaultKind(fmt.Sprint(FaultXID, "-", code)), fmt.Sprint("the driver has logged Xid ", code)})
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
