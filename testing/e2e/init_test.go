package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
)

// These run alone, so that no other test's cards are taken for theirs.

func TestInitWritesAClassForTheCardThatArrives(t *testing.T) {
	h := newHost(t, confinedModes(t)[0])
	h.writeConfig("# a comment\n")
	before := readFile(h.path("config.yaml"))
	cmd := h.hotbay("init", "tap")
	answers, err := cmd.StdinPipe()
	must(t, err)
	skipTo := follow(t, cmd)

	// The first card is declined, and so is any device that the rest of the machine adds.
	var node string
	for serial, seen := byte(0), 0; seen < 2; {
		switch line := skipTo(""); {
		case strings.HasPrefix(line, "Plug your card in"):
			serial++
			node = h.plug(serial).Node
		case strings.Contains(line, "udev: "):
			if strings.Contains(line, `udev: {subsystem: "macvtap", kernel: "tap[0-9]*"}`) {
				skipTo(node)
				seen++
			}
			wantEqual(t, "the config so far", readFile(h.path("config.yaml")), before)
			_, err := io.WriteString(answers, map[bool]string{false: "n\n", true: "\n"}[seen == 2])
			must(t, err)
		}
	}
	skipTo("Added class tap")
	must(t, cmd.Wait())
	wantIn(t, readFile(h.path("config.yaml")), before)
	table, _ := output(t, h.hotbay("discover"), 0)
	wantIn(t, table, "tap-port-", node)
	_, complaint := output(t, h.hotbay("init", "tap"), 1)
	wantIn(t, complaint, "has a class tap already")
}

func TestInitWritesNothingWithoutAnAnswer(t *testing.T) {
	h := newHost(t, confinedModes(t)[0])
	for status, act := range map[int]func(*os.Process){
		1:   func(*os.Process) { h.plug(1) },
		130: func(p *os.Process) { must(t, p.Signal(syscall.SIGINT)) },
	} {
		cmd := h.hotbay("init", "--config", h.path("new.yaml"))
		follow(t, cmd)("Plug your card in")
		act(cmd.Process)
		_ = cmd.Wait()
		wantEqual(t, "the exit status, and whether there is a file", fmt.Sprint(cmd.ProcessState.ExitCode(), exists(h.path("new.yaml"))), fmt.Sprint(status, false))
	}
}

func TestInitWithoutRootSaysSoBeforeItWaits(t *testing.T) {
	cmd := newHost(t, unconfined).hotbay("init", "--config", "/hotbay-none/config.yaml")
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: 65534, Gid: 65534}
	}
	var remarks strings.Builder
	cmd.Stderr = &remarks
	follow(t, cmd)("Plug your card in")
	must(t, cmd.Process.Signal(syscall.SIGINT))
	_ = cmd.Wait()
	wantIn(t, remarks.String(), "run it with sudo")
}

// usbInitAndDoctor is among the scenarios of TestUSB.
func usbInitAndDoctor(t *testing.T, h *usbHost) {
	h.writeConfig("")
	cmd := h.hotbay("init")
	cmd.Stdin = strings.NewReader("y\n")
	skipTo := follow(t, cmd)
	skipTo("Plug your card in")
	card := h.plug(1)
	wantIn(t, skipTo("udev: "), `{subsystem: "tty", attrs: {idProduct: "6001", idVendor: "0403"}`)
	skipTo(card.ID)
	must(t, cmd.Wait())
	findings := h.doctor(0)
	if wantIn(t, findings, "confined, on cgroup v2", "ok events", "class card has 1 free"); strings.Contains(findings, "warn") {
		t.Errorf("a good host has a warning: %s", findings)
	}
}
