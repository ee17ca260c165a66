package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
)

// The makes of a board, and of its bootloader. That is QEMU's card reader, which has no driver here.
const boardMake, bootloaderMake = "0403:6001", "08e6:4433"

// plugAs adds a device that is no serial adapter. port is QEMU's, such as "3" or "3.1".
func (r *usbRack) plugAs(driver, port string, args arguments) testbed.Card {
	r.t.Helper()
	card, name := testbed.Card{Port: "1-" + port}, fmt.Sprint("device", r.monitor.calls)
	args["driver"], args["id"], args["bus"], args["port"] = driver, name, "xhci.0", port
	_, err := r.monitor.call("device_add", args)
	must(r.t, err)
	r.names[card.Port] = name
	eventually(r.t, "there is a device on "+card.Port, func() bool { return exists(usbDevices + card.Port + "/devnum") })
	var address int
	_, err = fmt.Sscan(readFile(usbDevices+card.Port+"/devnum"), &address)
	must(r.t, err)
	card.Node = fmt.Sprintf("/dev/bus/usb/001/%03d", address)
	eventually(r.t, card.Node+" is there", func() bool { return exists(card.Node) })
	return card
}

func (r *usbRack) enterBootloader(board testbed.Card) testbed.Card {
	r.t.Helper()
	must(r.t, r.Pull(board))
	return r.plugAs("usb-ccid", strings.TrimPrefix(board.Port, "1-"), arguments{})
}

// plugHubKit has a probe, a serial adapter and a disk on the ports 1 to 3 of a hub.
func (r *usbRack) plugHubKit(port string) (probe, console testbed.Card) {
	r.t.Helper()
	r.plugAs("usb-hub", port, arguments{})
	probe = r.plugAs("usb-ccid", port+".1", arguments{})
	console, err := r.plugAt(port+".2", 42)
	must(r.t, err)
	disk := fmt.Sprint("disk", r.monitor.calls)
	_, err = r.monitor.call("blockdev-add", arguments{"driver": "null-co", "node-name": disk, "size": 1 << 20, "read-zeroes": true})
	must(r.t, err)
	r.plugAs("usb-storage", port+".3", arguments{"drive": disk})
	return probe, console
}

const kitClass = `
classes:
  board:
    usb_ports: ["1-1", "1-2"]
    parts: {console: {subsystem: tty}, disk: {subsystem: block}}
    replug_wait: 5m
    power: [/tmp/usb-port]
  card: {udev: {subsystem: tty}}
devices: {board-port-1-1: {name: bert}}
`

func board(id string) api.Request { return api.Request{Class: "board", IDs: []string{id}} }

// opensSoon is for a node that has only just come.
func (a *agent) opensSoon(id, path string) {
	a.t.Helper()
	eventually(a.t, id+" can open "+path, func() bool { return a.ask(id, "dd count=0 if="+path+" 2>/dev/null && echo open") == "open" })
}

func usbBootloader(t *testing.T, h *usbHost) {
	h.writeConfig(kitClass)
	mine, next := h.plug(1), h.plug(2)
	a, _ := h.start()
	a.run(task("flash", obedient, board("bert")))
	a.run(task("bystander", obedient, board("board-port-1-2")))

	loader := h.usb.enterBootloader(mine)
	a.opensSoon("flash", loader.Node)
	// That is where a device's descriptor has its vendor and product.
	wantEqual(t, "what it talks to", squeezed(a.ask("flash", "od -An -j8 -N4 -tx2 "+loader.Node)), strings.Replace(bootloaderMake, ":", " ", 1))
	wantEqual(t, "its console", a.ask("flash", "test -e $HOTBAY_PART_CONSOLE || echo gone"), "gone")
	h.isDenied(a, "bystander", loader.Node)
	wantEqual(t, "its holder", a.sees("board-port-1-1", api.Claimed).Holders[0].Task, "flash")

	h.pull(loader)
	usurper := h.plug(3)
	back := h.plugInto(1, 77)
	a.opensSoon("flash", back.Node)
	wantEqual(t, "its console on the host", a.ask("flash", "readlink $HOTBAY_PART_CONSOLE.host"), back.Node)
	a.sees(back.ID, api.Claimed)
	h.isDenied(a, "flash", usurper.Node)
	h.isDenied(a, "flash", next.Node)
	h.isDenied(a, "bystander", back.Node)
	for id, card := range map[string]testbed.Card{"flash": back, "bystander": next} {
		a.ask(id, "printf "+id+" >$HOTBAY_PART_CONSOLE")
		h.usb.hears(card, id)
		a.wentThrough(id, mesos.TaskRunning)
	}
}

// hears waits until a text has gone down a card's wire.
func (r *usbRack) hears(card testbed.Card, text string) {
	r.t.Helper()
	var sent string
	eventually(r.t, text+" is heard on "+card.Port, func() bool {
		sent += r.sent(card)
		return strings.Contains(sent, text)
	})
}

func usbHubKit(t *testing.T, h *usbHost) {
	h.writeConfig("")
	cmd := h.hotbay("init", "board")
	cmd.Stdin = strings.NewReader("y\n")
	skipTo := follow(t, cmd)
	skipTo("Plug your card in")
	probe, console := h.usb.plugHubKit("2")
	skipTo("a hub has arrived on port 1-2")
	must(t, cmd.Wait())
	wantIn(t, readFile(h.path("config.yaml")), `usb_ports: ["1-2"]`, "console: {subsystem: tty}", "replug_wait: 30s")

	h.writeConfig(kitClass)
	eventually(t, "the disk is there", func() bool { return exists("/dev/sda") })
	a, _ := h.start()
	a.run(task("job", obedient, api.Request{Class: "board"}))
	wantEqual(t, "its nodes", squeezed(a.ask("job", "ls $(dirname $HOTBAY_PART_DISK) | grep -v port3-[0-9]")), "console console.host disk disk.host port1-usb0 port2-usb0 port3-usb0 usb0")
	for _, path := range []string{probe.Node, console.Node, "/dev/sda", "$HOTBAY_PART_DISK"} {
		a.opens("job", path)
	}
	a.sees(console.ID, api.Claimed)

	h.pull(console)
	console, err := h.usb.plugAt("2.2", 43)
	must(t, err)
	a.opensSoon("job", console.Node)
	a.opens("job", probe.Node)
	a.wentThrough("job", mesos.TaskRunning)
}

func usbInitSeesABootloader(t *testing.T, h *usbHost) {
	h.writeConfig("classes:\n  old: {udev: {subsystem: usb, attrs: {idVendor: 08e6, idProduct: 4433}}}\n")
	card := h.plug(1)
	cmd := h.hotbay("init", "board")
	cmd.Stdin = strings.NewReader("n\ny\n")
	skipTo := follow(t, cmd)
	skipTo("Plug your card in")
	h.usb.enterBootloader(card)
	skipTo("port 1-1 has had " + boardMake + " and then " + bootloaderMake)
	skipTo("replug_wait: 30s")
	skipTo("the class old has this rule already")
	must(t, cmd.Wait())
}

func usbPowerExample(t *testing.T, h *usbHost) {
	must(t, os.WriteFile("/tmp/usb-port", []byte(readFile("/examples/power/usb-port")), 0o755))
	h.writeConfig(kitClass)
	h.plug(1)
	a, _ := h.start()
	a.run(task("job", obedient, board("bert")))
	output(t, h.hotbay("power", "off", "bert"), 0)
	a.sees("board-port-1-1", absent)
	output(t, h.hotbay("power", "on", "bert"), 0)
	a.opensSoon("job", "$HOTBAY_PART_CONSOLE")
	a.wentThrough("job", mesos.TaskRunning)
}
