//go:build install

package e2e

import (
	"fmt"
	"os"
	"strings"

	"github.com/hotbay/hotbay/internal/jobs"
)

// flasher follows its board with one libusb context, which hears of changes from udevd.
const flasher = `
import glob, os, subprocess, time
import serial, serial.tools.list_ports_linux, usb.backend.libusb1, usb.core

libusb = usb.backend.libusb1.get_backend(find_library=lambda _: "libusb-1.0.so.0")

def open_devices():
    found = []
    for device in usb.core.find(find_all=True, backend=libusb):
        try:
            device.ctrl_transfer(0x80, 6, 0x100, 0, 18)
            found.append("%04x:%04x on %d" % (device.idVendor, device.idProduct, device.port_number))
        except usb.core.USBError:
            pass
    return found

def until(done):
    while not done():
        time.sleep(0.5)

def reach(make):
    until(lambda: any(device.startswith(make) for device in open_devices()))
    print("libusb opens", open_devices(), flush=True)

reach("0403:6001")
reach("08e6:4433")
reach("0403:6001")
until(lambda: any(os.access(link, os.W_OK) for link in glob.glob("/dev/serial/by-id/*FT0077*")))
serial.Serial(glob.glob("/dev/serial/by-id/*FT0077*")[0]).write(b"flashed")
path = os.readlink(os.environ["HOTBAY_PART_CONSOLE"] + ".host")
print("pyserial says", serial.tools.list_ports_linux.SysFS(path).serial_number)
print("udevadm says", subprocess.check_output(["udevadm", "info", "-q", "property", "--property=ID_SERIAL_SHORT", path], text=True))
`

// toolsImage has the guest's own Python, libusb and udevadm.
const toolsImage = `cd /; programs="/usr/bin/python3 /usr/bin/udevadm /usr/lib/x86_64-linux-gnu/libusb-1.0.so.0"
libraries=$(ldd $programs /usr/lib/python3*/lib-dynload/_ctypes.* | grep -o '/[^ ]*[.]so[^ :]* ' | sort -u)
tar -ch --hard-dereference --exclude=test --exclude='config-*' $programs $libraries /usr/lib/python3* 2>/dev/null | podman import - localhost/tools`

// setUpBoards gives the ports 3 and 4 to kits, and keeps ModemManager off them as the manual says.
func (i *installation) setUpBoards() {
	must(i.t, os.WriteFile("/home/alice/flash.py", []byte(flasher), 0o644))
	rule := strings.ReplaceAll(example(i.t, "docs/reference/boards.md", "```udev\n(.*?)```"), "1-2|1-3", "1-1|1-3|1-4")
	i.asRoot(toolsImage + `
sed -i 's/^classes:$/&\n  board: {usb_ports: [1-3, 1-4], parts: {console: {subsystem: tty}}, replug_wait: 5m}/' /etc/hotbay/config.yaml
echo 'devices: {board-port-1-3: {name: bert}}
containers: {runtime: podman}' >>/etc/hotbay/config.yaml
echo 'UP_FLAGS="--executor-env EDIT=2 --executor-mem 256MiB"' >>/etc/default/hotbay; systemctl restart hotbay
cp /bin/sleep /ModemManager; systemd-run --unit meddler /ModemManager 600`)
	wantIn(i.t, i.asRoot("hotbay doctor"), "ModemManager is on this host", i.card.ID)
	must(i.t, os.WriteFile("/etc/udev/rules.d/70-hotbay.rules", []byte(rule), 0o644))
	i.asRoot(example(i.t, "docs/reference/boards.md", "`(udevadm control.*?)`") + "; udevadm settle")
	wantIn(i.t, i.asRoot("hotbay doctor; systemctl stop meddler"), "udev keeps ModemManager off your devices")
	i.answers()
}

func (i *installation) flashOnTheHostsFiles() { i.flash("") }
func (i *installation) flashInAnImage()       { i.flash("--image localhost/tools") }

func (i *installation) flash(flags string) {
	mine, err := i.usb.Plug(3, 3)
	must(i.t, err)
	next, err := i.usb.Plug(4, 4)
	must(i.t, err)
	lease := fmt.Sprint(i.detach(i.asAlice("hotbay", "lease", "--json", "--device", "board,id!=bert", "--mem", "128")).ID)
	inLease := func(script string) string {
		out, _ := i.asAlice("hotbay", "exec", lease, "--", "sh", "-c", script).CombinedOutput()
		return string(out)
	}
	job := i.detach(i.asAlice("sh", "-c", "cd; hotbay run -d --json --retries 0 --mem 256 --device board,id=bert --put flash.py "+flags+" -- python3 flash.py"))
	prints := func(text string) {
		i.t.Helper()
		i.until(job, "has printed "+text, func(j jobs.Job) bool {
			out, _ := i.asAlice("hotbay", "logs", fmt.Sprint(j.ID)).CombinedOutput()
			if j.State.Ended() {
				i.t.Logf("%s", out)
			}
			return strings.Contains(string(out), text)
		})
	}
	prints("libusb opens ['" + boardMake + " on 3']")
	loader := i.usb.enterBootloader(mine)
	prints("libusb opens ['" + bootloaderMake + " on 3']")
	i.asRoot("udevadm settle; chmod 666 " + loader.Node)
	wantIn(i.t, inLease("cat "+loader.Node), "Operation not permitted")

	must(i.t, i.usb.Pull(loader))
	back, err := i.usb.Plug(3, 77)
	must(i.t, err)
	i.usb.hears(back, "flashed")
	prints("pyserial says FT0077\nudevadm says ID_SERIAL_SHORT=FT0077")
	wantEqual(i.t, "its attempts", len(i.reaches(job, jobs.Finished).Attempts), 1)

	wantEqual(i.t, "the errors of the next board's job", inLease("printf undisturbed >$HOTBAY_PART_CONSOLE"), "")
	i.usb.hears(next, "undisturbed")
	output(i.t, i.asAlice("hotbay", "kill", lease), 0)
	must(i.t, i.usb.Pull(back))
	must(i.t, i.usb.Pull(next))
}
