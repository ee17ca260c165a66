package plugin

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func script(t *testing.T, text string) *Exec {
	t.Helper()
	path := filepath.Join(t.TempDir(), "plugin")
	must(t, os.WriteFile(path, []byte("#!/bin/sh\n"+text), 0o755))
	return &Exec{Path: path}
}

func TestAMisbehavingPluginIsCutOffAndQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"echo no driver >&2; exit 3":   "exit status 3; its stderr: no driver",
		"kill -SEGV $$":                "segmentation fault",
		"echo stuck >&2; sleep 600":    "too slow; its stderr: stuck",
		"yes":                          "it printed more than 8 MiB",
		"yes >&2":                      "it printed more than 8 MiB; its stderr: y",
		"echo why >&2; echo Oh dear":   `"Oh dear" is neither JSON nor name:value, as in fpga:{a,b};cpus:7; its stderr: why`,
		"true":                         "it printed nothing",
		"cat; sleep 600 &":             "left a process behind",
		`echo '{"version":2,"new":1}'`: "the plug-in speaks version 2 and Hotbay at most 1: upgrade Hotbay",
		`echo '{"version":0}'`:         "upgrade the plug-in",
	} {
		patience := time.Minute
		if strings.Contains(want, "too slow") {
			patience = time.Second
		}
		ctx, cancel := context.WithTimeoutCause(t.Context(), patience, errors.New("too slow"))
		if _, err := script(t, text).Discover(ctx, api.Inventory{}); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 2000 {
			t.Errorf("%s: got %.200v, want %q", text, err, want)
		}
		cancel()
	}
}

func TestAPluginThatCannotStartIsExplained(t *testing.T) {
	p := script(t, "")
	for text, want := range map[string]string{"cat\n": "must start with a #! line", "#!/bin/sh\r\ncat\r\n": "CRLF"} {
		must(t, os.WriteFile(p.Path, []byte(text), 0o755))
		if _, err := p.Discover(t.Context(), api.Inventory{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAPluginThatIsBeingWrittenIsWaitedFor(t *testing.T) {
	p := script(t, "cat")
	writer, err := os.OpenFile(p.Path, os.O_WRONLY, 0)
	must(t, err)
	time.AfterFunc(100*time.Millisecond, func() { _ = writer.Close() })
	_, err = p.Discover(t.Context(), api.Inventory{})
	must(t, err)
}

func TestNoSecondRunStartsWhileAChildOfTheFirstLives(t *testing.T) {
	p := script(t, `cd "${0%/*}"; echo run >>runs; setsid sh -c 'until test -e done; do sleep 0.05; done' &`)
	dir := filepath.Dir(p.Path)
	for _, want := range []string{"not all of it can be killed", "an earlier run hangs"} {
		if _, err := p.Discover(t.Context(), api.Inventory{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if runs, _ := os.ReadFile(dir + "/runs"); string(runs) != "run\n" {
		t.Errorf("it has run as %q", runs)
	}
	must(t, errors.Join(os.WriteFile(dir+"/done", nil, 0o644), os.WriteFile(dir+"/new", []byte("#!/bin/sh\ncat"), 0o755), os.Rename(dir+"/new", p.Path)))
	for err := errors.ErrUnsupported; err != nil; time.Sleep(20 * time.Millisecond) {
		_, err = p.Discover(t.Context(), api.Inventory{})
	}
}

func TestAPluginIsToldTheVersionsAndNotTheToken(t *testing.T) {
	t.Setenv("MESOS_EXECUTOR_AUTHENTICATION_TOKEN", "secret")
	p := script(t, `echo "got:v$HOTBAY_PLUGIN_VERSIONS-$1$MESOS_EXECUTOR_AUTHENTICATION_TOKEN"`)
	p.Args = []string{"arg"}
	if inv, err := p.Discover(t.Context(), api.Inventory{}); err != nil || inv.Attributes["got"] != "v1-arg" {
		t.Errorf("got %+v, %v", inv, err)
	}
}

type whole struct{}

func (whole) Discover(_ context.Context, inv api.Inventory) (api.Inventory, error) {
	inv.Attributes["seen"] = "yes"
	return inv, nil
}

func (whole) Prepare(_ context.Context, use api.Use) (api.Preparation, error) {
	return api.Preparation{Env: map[string]string{"FOR": use.Holder.Task}}, nil
}

func TestServe(t *testing.T) {
	for _, c := range []struct{ verb, versions, in, want string }{
		{"plugin", "1,2", `{"version":1,"later":true}`, `{"version":1,"devices":[],"resources":{},"attributes":{"seen":"yes"},"env":{}}`},
		{"prepare", "", `{"holder":{"task":"job"}}`, `{"version":1,"env":{"FOR":"job"}}`},
		{"release", "1", `{}`, "this plug-in has no release step"},
		{"plugin", "2,3", `{}`, "the plug-in speaks version 1 and Hotbay 2,3: upgrade the plug-in"},
		{"plugin", "0", `{}`, "the plug-in speaks version 1 and Hotbay 0: upgrade Hotbay"},
	} {
		var out strings.Builder
		if err := serve(t.Context(), whole{}, c.verb, c.versions, strings.NewReader(c.in), &out); err != nil {
			out.WriteString(err.Error())
		}
		if got := strings.TrimSpace(out.String()); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestRootRefusesWhatOthersCanChange(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	for want, expose := range map[string]func(p *Exec) error{
		"plugin can be written by other users": func(p *Exec) error { return os.Chmod(p.Path, 0o757) },
		"plugin can be written":                func(p *Exec) error { return errors.Join(os.Chown(p.Path, 0, 100), os.Chmod(p.Path, 0o775)) },
		"plugin belongs to uid 65534":          func(p *Exec) error { return os.Chown(p.Path, 65534, 0) },
		"can be written":                       func(p *Exec) error { return os.Chmod(filepath.Dir(p.Path), 0o777) },
		"wide can be written": func(p *Exec) error {
			wide := filepath.Join(t.TempDir(), "wide")
			link := filepath.Join(filepath.Dir(p.Path), "link")
			p.Path = link + "/../plugin" // it looks like the trusted one beside the link
			return errors.Join(os.MkdirAll(wide+"/below", 0o755), os.Chmod(wide, 0o777), os.Symlink(wide+"/below", link),
				os.WriteFile(wide+"/plugin", []byte("#!/bin/sh\ncat"), 0o755))
		},
		"open can be written": func(p *Exec) error {
			open := filepath.Join(t.TempDir(), "open")
			defer func() { p.Path += ".link" }()
			return errors.Join(os.Mkdir(open, 0o755), os.Chmod(open, 0o777), os.Symlink(p.Path, open+"/hop"), os.Symlink(open+"/hop", p.Path+".link"))
		},
	} {
		p := script(t, "cat")
		_, err := p.Discover(t.Context(), api.Inventory{})
		must(t, errors.Join(err, expose(p)))
		if _, err := p.Discover(t.Context(), api.Inventory{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
