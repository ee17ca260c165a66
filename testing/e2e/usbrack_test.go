package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/internal/testbed"
)

// usbHardware are QEMU's options for a USB controller. They also wire the guest's
// second serial port to QEMU's monitor, so that a test in the guest can plug cards.
func usbHardware(t *testing.T) []string {
	t.Helper()
	socket := filepath.Join(t.TempDir(), "qmp")
	return []string{
		"-device", "qemu-xhci,id=xhci,p2=8,p3=0",
		"-chardev", "socket,id=monitor,server=on,wait=off,path=" + socket, "-mon", "chardev=monitor,mode=control",
		"-chardev", "socket,id=wire,path=" + socket, "-serial", "chardev:wire",
	}
}

// monitor speaks QMP from inside the guest.
type monitor struct {
	port    *os.File
	replies *bufio.Reader
	calls   int
}

type arguments map[string]any

func openMonitor(t *testing.T) *monitor {
	t.Helper()
	port, err := os.OpenFile("/dev/ttyS1", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { must(t, port.Close()) })
	raw := &unix.Termios{Cflag: unix.B115200 | unix.CS8 | unix.CREAD | unix.CLOCAL}
	raw.Cc[unix.VMIN] = 1
	conn, err := port.SyscallConn()
	must(t, err)
	must(t, conn.Control(func(fd uintptr) { err = unix.IoctlSetTermios(int(fd), unix.TCSETSF, raw) }))
	must(t, err)
	// The port may have echoed some of the greeting. This byte resets QEMU's parser.
	_, err = port.Write([]byte{0xff})
	must(t, err)
	m := &monitor{port: port, replies: bufio.NewReader(port)}
	_, err = m.call("qmp_capabilities", arguments{})
	must(t, err)
	return m
}

// call passes over events, and whatever else is not its reply.
func (m *monitor) call(command string, args arguments) (json.RawMessage, error) {
	m.calls++
	err := errors.Join(m.port.SetDeadline(time.Now().Add(patience)),
		json.NewEncoder(m.port).Encode(arguments{"execute": command, "arguments": args, "id": m.calls}))
	for err == nil {
		var line []byte
		var reply struct {
			ID     int
			Return json.RawMessage
			Error  *struct{ Desc string }
		}
		if line, err = m.replies.ReadBytes('\n'); json.Unmarshal(line, &reply) != nil || reply.ID != m.calls {
			continue
		} else if reply.Error == nil {
			return reply.Return, nil
		}
		err = errors.New(reply.Error.Desc)
	}
	return nil, fmt.Errorf("QEMU's %s: %w", command, err)
}

// usbRack's cards are QEMU's FTDI serial adapters, which the guest drives as it
// would real ones. A bay is a port of the controller.
type usbRack struct {
	t       *testing.T
	monitor *monitor
	// names are QEMU's, by port, for a card and for the buffer at the far end of its wire.
	names map[string]string
}

const usbDevices = "/sys/bus/usb/devices/"

func (r *usbRack) Class() string { return `udev: {subsystem: tty, attrs: {idVendor: "0403"}}` }

func (r *usbRack) Plug(bay int, serial byte) (testbed.Card, error) {
	return r.plugAt(fmt.Sprint(bay), serial)
}

// plugAt takes QEMU's port, such as "3" or "3.1".
func (r *usbRack) plugAt(bay string, serial byte) (testbed.Card, error) {
	name, text := fmt.Sprint("card", r.monitor.calls), fmt.Sprintf("FT%04d", serial)
	card := testbed.Card{ID: "card-" + text, Port: fmt.Sprint("1-", bay)}
	if _, err := r.monitor.call("chardev-add", arguments{"id": name, "backend": arguments{"type": "ringbuf", "data": arguments{}}}); err != nil {
		return card, err
	}
	if _, err := r.monitor.call("device_add", arguments{
		"driver": "usb-serial", "id": name, "chardev": name, "bus": "xhci.0", "port": bay, "serial": text, "always-plugged": true,
	}); err != nil {
		return card, err
	}
	r.names[card.Port] = name
	eventually(r.t, "the card on "+card.Port+" has a node", func() bool {
		if ttys, _ := filepath.Glob(usbDevices + card.Port + ":1.0/ttyUSB*"); len(ttys) == 1 {
			card.Node = "/dev/" + filepath.Base(ttys[0])
		}
		return exists(card.Node)
	})
	return card, nil
}

func (r *usbRack) Pull(card testbed.Card) error {
	if _, err := r.monitor.call("device_del", arguments{"id": r.names[card.Port]}); err != nil {
		return err
	}
	delete(r.names, card.Port)
	eventually(r.t, "the kernel has let go of "+card.Port, func() bool { return !exists(usbDevices + card.Port) })
	return nil
}

func (r *usbRack) Close() (err error) {
	for _, port := range slices.Backward(slices.Sorted(maps.Keys(r.names))) { // a hub goes after its devices
		err = errors.Join(err, r.Pull(testbed.Card{Port: port}))
	}
	return err
}

// sent returns what has gone down a card's wire since the last call.
func (r *usbRack) sent(card testbed.Card) (text string) {
	r.t.Helper()
	reply, err := r.monitor.call("ringbuf-read", arguments{"device": r.names[card.Port], "size": 1024})
	must(r.t, err)
	must(r.t, json.Unmarshal(reply, &text))
	return text
}
