package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/hotbay/hotbay/internal/jobs"
)

// logIn opens the link of "hotbay web", and returns the page's URL.
func (s *service) logIn(b *browser) string {
	s.t.Helper()
	link, _ := output(s.t, s.hotbay("web"), 0)
	b.value(fmt.Sprintf("location.assign(%q)", strings.TrimSpace(link))) // that page leads on before it has loaded
	b.shows("#live", "Live")
	url, _, _ := strings.Cut(link, "/login")
	return url
}

// fetched is what a link on the page leads to, after the headers that keep it from running.
func fetched(selector string) string {
	return fmt.Sprintf(`await fetch(document.querySelector(%q).href).then(async r => `+
		`[...['type', 'disposition', 'security-policy'].map(h => r.headers.get('content-' + h)), await r.text()].join(' | '))`, selector)
}

// TestTheWebPage has one browser for all its steps, since Chromium is slow to start.
func TestTheWebPage(t *testing.T) {
	l := inPlainLab(t)
	b := newBrowser(t)
	n, address := l.plainNode("only"), "127.0.0.1:"+freePort(t)
	s := l.schedule("lab", "--web", address)
	w := webLab{&bench{service: s, node: n}, b, "http://" + address}

	b.do(chromedp.Navigate(w.url + "/jobs"))
	b.shows("body", "hotbay web", "!Lab")
	b.fits("login")
	wantEqual(t, "the page's URL", s.logIn(b), w.url)
	w.keepsACommandTrue()
	w.isEmpty()
	w.followsCards()
	w.leasesAndSwitches()
	w.showsAJob()
	w.cordons()
	w.lendsAndReclaims()
	w.followsAnArray()
	w.healsAfterARestart()

	output(t, s.hotbay("web", "--logout"), 0)
	b.shows("body", "Or paste a token", "!bert")
	token, _ := output(t, s.hotbay("token"), 0)
	b.fill("[name=token]", strings.TrimSpace(token)+"\r")
	b.shows(".tile", "bert")
}

type webLab struct {
	*bench
	page *browser
	url  string
}

func (w webLab) isEmpty() {
	b := w.page
	for _, page := range [][2]string{{"jobs", "No jobs yet"}, {"reservations", "Nothing is reserved"}, {"usage", "No device-hours"}, {"", "sudo hotbay init"}} {
		b.visit(w.url + "/" + page[0])
		b.shows("main", page[1])
		b.fits("empty-" + page[0])
	}
	b.value("window.notReloaded = true")
}

func (w webLab) followsCards() {
	b := w.page
	w.bert, w.ernie = w.node.plug(1), w.node.plug(2)
	b.shows(".tile", w.bert.ID+" free", w.ernie.ID+" free")
	w.node.script("relay", relayScript)
	w.node.configure(fmt.Sprintf("    power: [%s]\ndevices:\n  %s: {name: bert, attributes: {soc: stm32}}\n  %s: {name: ernie}", w.node.path("relay"), w.bert.ID, w.ernie.ID))
	b.shows(".tile", "bert free", "ernie free")

	b.do(chromedp.KeyEvent("/"))
	b.reaches("document.activeElement.type", "search")
	b.fill("#q", "ern")
	b.shows(".tile", "ernie", "!bert")
	w.node.pull(w.ernie)
	b.shows(".tile", "ernie missing", "not plugged in")
	w.ernie = w.node.plug(2)
	b.shows(".tile", "ernie free")
	b.reaches("[location.search, document.activeElement.id, document.activeElement.value, window.notReloaded]", "?q=ern,q,ern,true")
}

func (w webLab) leasesAndSwitches() {
	b := w.page
	b.fill("#q", "stm32")
	b.reaches("location.search", "?q=stm32") // the word's start finds the same, and the rest would come during the next step
	b.shows(".tile", "bert", "!ernie")
	b.press(".tile")
	b.shows("#attributes", "soc stm32")
	b.fill("#lease [name=for]", "soon\r")
	b.shows("#lease", "is not a duration")
	b.fill("#lease [name=for]", "2h")
	b.shows("#lease .command", "hotbay lease --device card,id=bert --where hostname=only --for 2h")
	command := b.command("#lease")
	b.press("#lease button")
	b.shows("h1", "lease running")
	b.press("#extend button")
	b.shows("#request", "time left 2 h")
	b.shows("#toast", "2 h 30 min")
	b.fits("lease")

	b.visit(w.url + "/devices/only/bert")
	b.shows("#holders", "job 1", "left, until")
	b.press("#power button")
	w.switchesBertOff()
	w.switchesBertOn()
	b.shows("#toast", "bert has been switched off and on")
	b.fits("device")

	w.says(0, append(command, "--detach")...)
	b.visit(w.url + "/jobs")
	b.shows("#list-Running", "1 lease running", "bert on only")
	b.shows("#list-Waiting", "2 lease waiting", w.waits(jobs.Job{ID: 2}, "card").Reason)
	w.kill(jobs.Job{ID: 2})
	b.shows("#list-Ended", "2 lease killed")
}

func (w webLab) showsAJob() {
	const markup = "<img/src=x>"
	b := w.page
	job := w.submit("--device card --name "+markup, fmt.Sprintf(`mkdir logs; echo '%s' | tee 'logs/a [1].html'; %s; echo later; %s`, markup, w.gated("job"), forever))
	b.shows("#list-Running", markup)
	b.press(fmt.Sprintf("#job-%d a", job.ID))
	b.shows("#output", markup, "!later")
	w.open("job")
	b.shows("#output", markup+" later")
	b.reaches("document.querySelectorAll('main img').length", "0")
	b.reaches(fetched("#output [href*='/output']"), "attachment", markup+" later")

	b.visit(fmt.Sprintf("%s/jobs/%d", w.url, job.ID))
	b.reaches(fetched("#files [href$='path=logs']"), "logs.tar", "logs/a [1].html", markup)
	b.press("#files [href*='dir=logs']")
	b.shows("#files", "a [1].html 12 B")
	b.reaches(fetched("#files [href*='.html']"), `application/octet-stream | attachment; filename="a [1].html" | default-src 'none'; sandbox | `+markup)
	b.shows("#part-figures", "of 512 MiB", "CPU time")
	b.fits("job")

	b.press("#kill summary")
	b.press("#kill button")
	b.shows("h1", "killed")
	b.shows("#part-figures", "peak memory", "!of 512 MiB")
	b.reaches(fetched("#files [href*='.html']"), markup)
}

// command is the words after "hotbay" in the command that a form shows. None may need quotes.
func (b *browser) command(form string) []string {
	return strings.Fields(b.value(fmt.Sprintf("document.querySelector('%s .command').textContent", form)))[1:]
}

func (w webLab) cordons() {
	b := w.page
	b.visit(w.url + "/devices/only/ernie?hours=1")
	b.fill("#cordon [name=reason]", "loose\r")
	b.shows(".heading", "ernie cordoned", "loose")
	b.shows("#timeline", "1× dropped out", "Became cordoned", "Given back by")
	b.fits("history")
	w.says(0, b.command("#uncordon")...)
	b.shows("h1", "ernie free")
	b.fill("#cordon [name=reason]", "bent")
	w.says(0, b.command("#cordon")...)
	b.shows(".heading", "ernie cordoned", "bent")
	b.press("#uncordon button")
	b.shows("h1", "ernie free")
}

// keepsACommandTrue pulls the card that a form has chosen. With no name and no power switch, that is then forgotten.
func (w webLab) keepsACommandTrue() {
	b := w.page
	b.visit(w.url + "/reservations")
	spare := w.node.plug(3)
	option := fmt.Sprintf("document.querySelector('#reserve option[value*=%q]')", spare.ID)
	b.reaches("(o => (o.selected = true, o.parentNode.parentNode.dispatchEvent(new Event('input', {bubbles: true})), 'chosen'))("+option+")", "chosen")
	b.shows("#reserve .command", "--device "+spare.ID)
	w.node.pull(spare)
	b.shows("#reserve .command", "--node", "!--device")
}

func (w webLab) lendsAndReclaims() {
	b := w.page
	b.visit(w.url + "/reservations")
	b.focus("#reserve [name=what]")
	b.do(chromedp.KeyEvent(kb.End))
	b.fill("#reserve [name=user]", "daemon")
	b.focus("#reserve [name=lend]")
	b.do(chromedp.KeyEvent(" "))
	b.value("document.querySelector('#reserve [name=until]').value = '2099-01-02T03:04'")
	b.fill("#reserve [name=name]", "mine\r")
	b.shows("#calendar", "mine lent", "ernie on only", "for daemon", "2 Jan 2099 03:04")
	borrower := w.submit("--device card,id=ernie --best-effort", forever)
	b.shows("#calendar", fmt.Sprintf("job %d since", borrower.ID))
	b.fits("reservations")
	b.press(".reclaim summary")
	b.press(".reclaim button")
	b.shows("#calendar", "mine kept", "Reclaimed", "!Borrowed")
	w.kill(borrower)
	b.press(".cancel summary")
	b.press(".cancel button")
	b.shows("main", "Nothing is reserved")
	w.says(0, b.command("#reserve")...)
	b.shows("#calendar", "mine", "ernie on only", "for daemon", "2 Jan 2099 03:04")
	w.says(0, b.command(".cancel")...)
	b.shows("main", "Nothing is reserved")
}

func (w webLab) followsAnArray() {
	b := w.page
	b.visit(w.url + "/jobs")
	array := w.submit("--array 1-3%1 --name sweep", "test $HOTBAY_ARRAY_INDEX = 1 && exit; "+w.gated("sweep"))
	b.shows("#list-Running", "sweep running", "1 of 3 finished, 1 running, 1 waiting")
	b.fits("jobs")
	b.press(fmt.Sprintf("#job-%d a", array.ID))
	b.shows("main", "sweep [2] running")
	b.fits("array")
	w.open("sweep")
	b.shows("#progress", "3 of 3 finished")

	b.visit(w.url + "/usage")
	b.shows("#breakdowns", "no project", "card", "100%")
	b.fits("usage")
	wantIn(w.t, w.says(0, b.command("#total")...), "card")
}

func (w webLab) healsAfterARestart() {
	b := w.page
	b.visit(w.url)
	b.value("window.notReloaded = true")
	b.shows(".tile", "bert claimed", "left", "ernie free")
	b.fits("lab")
	const hide = "Object.defineProperty(document, 'hidden', {value: %t, configurable: true}).dispatchEvent(new Event('visibilitychange'))"
	b.value(fmt.Sprintf(hide, true))
	b.shows("header", "Log out", "!Live")
	b.value(fmt.Sprintf(hide, false))
	b.shows("#live", "Live")
	w.crash()
	b.shows("#live, #lost", "The connection to the scheduler is lost", "!Live")
	b.reaches("document.querySelector('#lost').textContent.includes(heard.toLocaleDateString(undefined, {dateStyle: 'medium'}))", "true")
	b.fits("lost")
	w.node.pull(w.ernie)
	w.start()
	b.shows("#live, #lost, .tile", "Live", "!lost", "ernie missing")
	b.reaches("window.notReloaded", "true")
}

func TestUpServesTheWebPageWhicheverPortsAreTaken(t *testing.T) {
	l := upLab(t)
	for port := 9852; port < 9862; port++ {
		if taken, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			defer taken.Close()
		}
	}
	_, s := l.oneNode()
	link, _ := output(t, s.hotbay("web"), 0)
	url := regexp.MustCompile(`^http://127\.0\.0\.1:\d+`).FindString(link)
	wantIn(t, readFile(s.log), "the web page, at "+url+"\n")
	resp, err := http.Get(url)
	must(t, err)
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	wantIn(t, resp.Status+string(body), "401", "hotbay web")

	s.stop()
	s.start("--web", "off")
	_, message := output(t, s.hotbay("web"), 1)
	wantIn(t, message, "start it with --web")
}
