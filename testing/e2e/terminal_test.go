package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/terminal"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

// oneNode is a lab with one agent and its scheduler.
func (l *lab) oneNode(flags ...string) (*node, *service) {
	l.t.Helper()
	return l.plainNode("only"), l.schedule("lab", flags...)
}

func TestInputIsPassedOnWithItsEnd(t *testing.T) {
	_, s := fakeLab(t, fakemaster.Options{}).oneNode()
	fed := func(input string, status int, args ...string) (stdout, stderr string) {
		cmd := s.hotbay(args...)
		cmd.Stdin = strings.NewReader(input)
		return output(t, cmd, status)
	}
	out, notes := fed("echo ran; exit 3", 3, "run", "-i", "--", "sh")
	wantEqual(t, "the output", out+notes, "ran\n")
	out, notes = fed("echo ran", 0, "run", "--", "sh")
	wantEqual(t, "all that is printed without -i", out+notes, "hotbay: standard input is not passed on without -i\n")
	out, _ = fed("", 0, runArgs("-i", "wc -c </dev/stdin")...)
	wantEqual(t, "the size of an empty input", out, "0\n")
	out, _ = fed("no newline", 0, runArgs("-it", "test -t 0 && wc -c")...)
	wantIn(t, out, "10\r\n")

	endless := s.hotbay("run", "-i", "--", "head", "-c", "3")
	endless.Stdin = rand.Reader
	out, _ = output(t, endless, 0)
	wantEqual(t, "what a job has taken of an endless input", len(out), 3)

	unreadable := s.hotbay("run", "-i", "--", "cat")
	var err error
	unreadable.Stdin, err = os.Open("/")
	must(t, err)
	_, notes = output(t, unreadable, 125)
	wantIn(t, notes, "cannot read standard input")
	s.reaches(jobs.Job{ID: 6}, jobs.Killed)
}

func TestNoInputIsLostOrRepeatedAcrossRestarts(t *testing.T) {
	_, s := fakeLab(t, fakemaster.Options{}).oneNode()
	cmd := s.hotbay("run", "-i", "--", "cat")
	sent, echoed := sha256.New(), sha256.New()
	stdin, err := cmd.StdinPipe()
	must(t, err)
	cmd.Stdout = echoed
	must(t, cmd.Start())
	for range 3 {
		_, err := io.CopyN(io.MultiWriter(stdin, sent), rand.Reader, 3<<20+17)
		must(t, err)
		s.crash()
		s.start()
	}
	must(t, stdin.Close())
	must(t, cmd.Wait())
	wantEqual(t, "the sum of what came back", jobs.SumOf(echoed), jobs.SumOf(sent))
}

func TestAJobThatHasHadInputIsNotRunAgain(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	n, s := l.oneNode()
	card := n.plug(1)
	cmd := s.hotbay("run", "-i", "--device", "card", "--", "sh")
	cmd.Stdin = strings.NewReader("echo has read >&2; " + forever + "\n")
	skipTo := remarks(t, cmd)
	skipTo("has read")
	s.crash() // so that it has to be on disk
	must(t, cmd.Process.Kill())
	_ = cmd.Wait()
	s.start()
	n.pull(card)
	job := s.reaches(jobs.Job{ID: 1}, jobs.Failed)
	wantIn(t, job.Reason, "was unplugged", "it has had input, so it is not run again")
}

func TestATerminal(t *testing.T) {
	_, s := fakeLab(t, fakemaster.Options{}).oneNode()
	cmd := s.hotbay("run", "-it", "--", "sh")
	cmd.Env = append(cmd.Env, "TERM=vt220")
	user := onScreen(t, cmd)
	user.isRaw()
	user.press("stty size; echo is $TERM >/dev/tty\r")
	user.shows("30 100")
	user.shows("is vt220")

	must(t, terminal.Resize(user.master, 41, 133))
	user.press(`until test "$(stty size)" = "41 133"; do sleep 0.02; done; echo re''sized` + "\r")
	user.shows("resized")

	user.press(`sh -c 'echo a""sleep; exec sleep 600'` + "\r")
	user.shows("asleep")
	user.press("\x03")
	user.shows("^C")
	user.press("exit 7\r")
	user.exits(7)

	// However the client ends, the terminal is given back.
	user = onScreen(t, s.hotbay("run", "-it", "--", "sleep", "600"))
	user.isRaw()
	must(t, user.cmd.Process.Signal(syscall.SIGTERM))
	user.exits(143)
	s.reaches(jobs.Job{ID: 2}, jobs.Killed)
	user = onScreen(t, s.hotbay("run", "-it", "--", "sleep", "600"))
	user.isRaw()
	s.kill(jobs.Job{ID: 3})
	user.exits(143)
}

func TestASessionOutlivesItsTerminal(t *testing.T) {
	_, s := fakeLab(t, fakemaster.Options{}).oneNode()
	user := onScreen(t, s.hotbay("run", "-it", "--", "sh"))
	user.isRaw()
	user.press("n=6; while sleep 0.01; do echo busy; done &\r")
	user.shows("busy\r\nbusy")
	must(t, user.master.Close())
	_ = user.cmd.Wait()
	wantEqual(t, "the exit status", user.cmd.ProcessState.ExitCode(), 129)
	user = onScreen(t, s.hotbay("attach", "1"))
	user.isRaw()
	user.press("exit $n\r")
	user.exits(6)
}

func TestCtrlCWorksWhileAJobWithATerminalWaits(t *testing.T) {
	_, s := fakeLab(t, fakemaster.Options{}).oneNode()
	user := onScreen(t, s.hotbay("run", "-it", "--device", "card", "--", "sh"))
	user.shows("waits for hardware")
	user.press("\x03")
	user.exits(130)
}

func TestASessionOutlivesItsScheduler(t *testing.T) {
	sessionOutlivesScheduler(t, fakeLab(t, fakemaster.Options{}))
}

func TestMesosASessionOutlivesItsScheduler(t *testing.T) { sessionOutlivesScheduler(t, realLab(t)) }

func sessionOutlivesScheduler(t *testing.T, l *lab) {
	_, s := l.oneNode()
	first := onScreen(t, s.hotbay("run", "-it", "--", "sh"))
	first.isRaw()
	first.press("n=41; echo is $n\r")
	first.shows("is 41")

	s.crash()
	first.shows("waiting for it to come back\r")
	first.press("echo then $((n+=1))\r")
	s.start()
	first.shows("then 42")
	first.press("~.")
	first.shows("come back with hotbay attach 1 within 5m0s")
	first.exits(0)

	s.crash()
	s.start()
	second := onScreen(t, s.hotbay("attach", "1"))
	second.shows("then 42")
	second.isRaw()
	third := onScreen(t, s.hotbay("attach", "1"))
	second.shows("another client has taken over")
	second.exits(125)
	third.isRaw()
	third.press("exit $n\r")
	third.exits(42)
	wantEqual(t, "its attempts", len(s.reaches(jobs.Job{ID: 1}, jobs.Failed).Attempts), 1)
}

func TestAJobEndsWhenItsClientIsGone(t *testing.T) {
	n, s := fakeLab(t, fakemaster.Options{}).oneNode()
	n.plug(1)
	cmd := s.hotbay(runArgs("--device card --client-timeout 6s", "sleep 8; echo still here >&2; "+forever)...)
	remarks(t, cmd)("still here")
	must(t, cmd.Process.Kill())
	_ = cmd.Wait()
	job := s.reaches(jobs.Job{ID: 1}, jobs.Killed)
	wantEqual(t, "the cause", job.Cause, jobs.CauseClientGone)
	wantIn(t, job.Reason, "its client was gone for 6s")
	s.ready(1, 1)

	s.reaches(s.submit("--device card:2 --client-timeout 1s", "true"), jobs.Killed)
	wantEqual(t, "the timeout of a detached job", s.submit("-it", "true").ClientTimeout, api.Duration(0))
}

func TestPicocom(t *testing.T) {
	needTools(t, "picocom")
	picocomOnAPty(t, fakeLab(t, fakemaster.Options{}))
}

func TestMesosPicocom(t *testing.T) { picocomOnAPty(t, realLab(t)) }

// picocomOnAPty has a pseudo-terminal for a board, whose far end is the test's.
func picocomOnAPty(t *testing.T, l *lab) {
	n, board := l.plainNode("only"), openScreen(t)
	must(t, os.Symlink(board.slave.Name(), n.path("board0")))
	n.writeConfig(fmt.Sprintf("classes: {board: {glob: %s}}", n.path("board*")))
	talkThroughPicocom(l.schedule("lab"), board.shows, board.press)
}

// talkThroughPicocom follows the manual. hears and says are the board's, and QEMU's cannot speak.
func talkThroughPicocom(s *service, hears, says func(string)) {
	t := s.t
	t.Helper()
	user := onScreen(t, s.hotbay("run", "-it", "--device", "board", "--", "sh", "-c", "picocom -b 115200 $HOTBAY_DEVICE_NODES"))
	user.shows("Terminal ready")
	user.isRaw()
	user.press("reset\x03\r")
	hears("reset\x03\r")
	if says != nil {
		says("U-Boot> ")
		user.shows("U-Boot> ")
	}
	user.press("\x01\x18")
	user.shows("Thanks for using picocom")
	user.exits(0)
}

func usbPicocom(t *testing.T, h *usbHost) {
	l := serialLab(t, fakemaster.Options{})
	l.plainNode("only").writeConfig("classes: {board: {" + h.usb.Class() + "}}")
	card, heard := h.plug(1), ""
	hears := func(text string) {
		eventually(t, "the board has heard "+text, func() bool {
			heard += h.usb.sent(card)
			return strings.Contains(heard, text)
		})
	}
	talkThroughPicocom(l.schedule("lab"), hears, nil)
}

func TestAttachShowsOnlyTheEndOfThePast(t *testing.T) {
	_, s := fakeLab(t, fakemaster.Options{}).oneNode()
	s.reaches(s.submit("", "seq 100000; exit 3"), jobs.Failed)
	whole, _ := output(t, s.hotbay("logs", "1"), 0)
	end, _ := output(t, s.hotbay("attach", "1"), 3)
	wantEqual(t, "whether it has shown the last 64 KiB", end == whole[len(whole)-64<<10:], true)
}
