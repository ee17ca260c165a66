package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

// screenshotsVariable names a folder for a picture of each page that a test looks at.
const screenshotsVariable = "HOTBAY_E2E_SCREENSHOTS"

// browser is a headless Chromium that can reach only loopback.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	needTools(t, "chromium")
	home, err := os.MkdirTemp("", "hotbay-chromium-") // a test's own folder is too long for its sockets
	must(t, err)
	ctx, stopChromium := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WindowSize(1280, 800), chromedp.WSURLReadTimeout(patience),
		chromedp.UserDataDir(filepath.Join(home, "profile")), chromedp.Env("HOME="+home, "TMPDIR="+home),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var reading sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopChromium()
		reading.Wait()
		eventually(t, "Chromium's files are gone", func() bool { return os.RemoveAll(home) == nil })
	})
	must(t, chromedp.Do(ctx))
	messages := chromedp.Console(ctx)
	reading.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			} else if message.IsException() || message.Source == "security" {
				t.Errorf("the page is at fault: %s", message)
			}
		}
	})
	return &browser{t, ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	must(b.t, chromedp.Do(ctx, steps...))
}

// value gives the value of an expression as text. An error, as during a navigation, is text too.
func (b *browser) value(expression string) string {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	text, err := chromedp.Run(ctx, chromedp.Evaluate[string]("(async () => String("+expression+"))()", chromedp.EvalAwaitPromise))
	if err != nil {
		return err.Error()
	}
	return text
}

// reaches waits until an expression has each part in its value, but none that starts with !.
func (b *browser) reaches(expression string, parts ...string) {
	b.t.Helper()
	for giveUp := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		got, met := squeezed(b.value(expression)), true
		for _, part := range parts {
			part, unwanted := strings.CutPrefix(part, "!")
			met = met && strings.Contains(got, part) != unwanted
		}
		if met {
			return
		} else if time.Now().After(giveUp) {
			b.t.Fatalf("gave up waiting for %q in %s, which is:\n%s\nThe page has:\n%s", parts, expression, got, b.value("document.body.innerText"))
		}
	}
}

// shows is reaches for the visible text of an element.
func (b *browser) shows(selector string, parts ...string) {
	b.t.Helper()
	b.reaches(fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join(' ')", selector), parts...)
}

// visit returns once the page is live.
func (b *browser) visit(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate(url))
	b.shows("#live", "Live")
}

// press uses the keyboard, on a link or a button.
func (b *browser) press(selector string) {
	b.t.Helper()
	b.focus(selector)
	b.do(chromedp.KeyEvent("\r"))
}

func (b *browser) focus(selector string) {
	b.t.Helper()
	b.reaches(fmt.Sprintf("(e => (e.focus(), e.select?.(), document.activeElement === e && 'focused, ' + document.readyState))(document.querySelector(%q))", selector), "focused, complete")
}

// fill types in place of what a field has.
func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.focus(selector)
	b.do(chromedp.KeyEvent(text))
}

// fits checks that a phone need not scroll sideways, and takes pictures if those are wanted.
func (b *browser) fits(name string) {
	b.t.Helper()
	for _, width := range []int64{375, 1280} {
		b.do(chromedp.EmulateViewport(width, 800))
		wantEqual(b.t, fmt.Sprint("what sticks out of ", name, " at ", width), b.value("Math.max(0, document.documentElement.scrollWidth - innerWidth)"), "0")
		if dir := os.Getenv(screenshotsVariable); dir != "" {
			b.screenshot(filepath.Join(dir, fmt.Sprint(name, "-", width)))
		}
	}
}

func (b *browser) screenshot(path string) {
	b.t.Helper()
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{
			{Name: "prefers-color-scheme", Value: scheme}, {Name: "prefers-reduced-motion", Value: "reduce"},
		}})
		must(b.t, err)
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		must(b.t, err)
		must(b.t, os.WriteFile(path+"-"+scheme+".png", picture, 0o644))
	}
}
