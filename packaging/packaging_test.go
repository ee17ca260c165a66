// Package packaging tests the ways to install Hotbay, each away from the checkout.
package packaging

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/internal/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs %s in $PATH", program)
		}
	}
}

// run takes words as env(1) does: variables, and then a command.
func run(t *testing.T, dir string, words ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "env", words...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", words, err, out)
	}
	return string(out)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("there is no %q in:\n%s", part, text)
		}
	}
}

// wantWorking runs the programs in a folder, with nothing of Go's or of the checkout's at hand.
func wantWorking(t *testing.T, bin, version string) {
	t.Helper()
	for _, name := range []string{"hotbay", "hotbay-executor"} {
		program, err := elf.Open(filepath.Join(bin, name))
		must(t, err)
		if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Errorf("%s is not static", name)
		}
		must(t, program.Close())
		wantIn(t, run(t, "/", filepath.Join(bin, name), "--version"), name+" "+version+"\n")
	}
	wantIn(t, run(t, "/", "-i", "PATH=/usr/bin:/bin", "TMPDIR="+os.TempDir(), bin+"/hotbay", "demo"), "All as expected")
}

func TestDist(t *testing.T) {
	need(t, "nfpm", "dpkg-deb", "bash", "tar", "gzip")
	dist, name := t.TempDir(), "hotbay_1.2.3-rc1"
	run(t, "/", "VERSION=v1.2.3-rc1", "ARCHES="+runtime.GOARCH, "CLIENTS=darwin/arm64 windows/amd64", "DIST="+dist, checkout(t)+"/packaging/dist.sh")
	if sums := run(t, dist, "sha256sum", "--check", name+".sha256"); strings.Count(sums, ": OK") != 4 {
		t.Errorf("the sums are not of four files:\n%s", sums)
	}

	t.Run("clients", func(t *testing.T) {
		for platform, program := range map[string]string{"darwin_arm64": "hotbay", "windows_amd64": "hotbay.exe"} {
			dir := t.TempDir()
			run(t, dir, "tar", "-xf", dist+"/"+name+"_"+platform+".tar.gz")
			system, arch, _ := strings.Cut(platform, "_")
			wantIn(t, run(t, dir, "go", "version", "-m", program), "GOOS="+system, "GOARCH="+arch)
		}
	})

	t.Run("archive", func(t *testing.T) {
		sandbox := t.TempDir()
		must(t, os.Chmod(sandbox, 0o750))
		run(t, "/", "tar", "-C", sandbox, "-xf", dist+"/"+name+"_linux_"+runtime.GOARCH+".tar.gz")
		if info, err := os.Stat(sandbox); err != nil || info.Mode().Perm() != 0o750 {
			t.Error("unpacking has changed the mode of the folder")
		}
		wantWorking(t, sandbox, "v1.2.3-rc1")
	})

	t.Run("deb", func(t *testing.T) {
		root, deb := t.TempDir(), dist+"/"+name+"_"+runtime.GOARCH+".deb"
		run(t, "/", "dpkg-deb", "--raw-extract", deb, root)
		wantWorking(t, root+"/usr/bin", "v1.2.3-rc1")
		wantIn(t, read(t, root, "DEBIAN/control"), "Version: 1.2.3~rc1\n", "Architecture: "+runtime.GOARCH)
		wantIn(t, read(t, root, "DEBIAN/conffiles"), "/etc/hotbay/config.yaml", "/etc/default/hotbay")
		wantIn(t, read(t, root, "usr/share/doc/hotbay/docs/reference/install.md"), "hotbay init")
		wantIn(t, read(t, root, "usr/share/doc/hotbay/examples/plugins/fpga/fpga.sh"), "#!/bin/sh")
		for _, file := range []string{"bash-completion/completions/hotbay", "zsh/vendor-completions/_hotbay", "fish/vendor_completions.d/hotbay.fish"} {
			wantIn(t, read(t, root, "usr/share", file), "__complete")
		}
		for _, script := range []string{"postinst", "prerm"} {
			run(t, root, "sh", "-n", "DEBIAN/"+script)
		}
		// Root refuses a config that others can write.
		for line := range strings.Lines(run(t, "/", "dpkg-deb", "--contents", deb)) {
			if !regexp.MustCompile(`^[d-]rw[x-]r-[x-]r-[x-] root/root `).MatchString(line) {
				t.Errorf("the mode or the owner is wrong: %s", line)
			}
		}
		for verb, unit := range map[string]string{"up": "hotbay", "scheduler": "hotbay-scheduler", "provider": "hotbay-provider", "metrics": "hotbay-metrics"} {
			variable := strings.ToUpper(verb) + "_FLAGS"
			wantIn(t, read(t, root, "usr/lib/systemd/system/"+unit+".service"), "\nExecStart=/usr/bin/hotbay "+verb+" $"+variable+"\n")
			// An unknown flag is an error also with --help.
			run(t, root, "sh", "-c", `eval "$(sed 's/^#\([A-Z]\)/\1/' etc/default/hotbay)"; usr/bin/hotbay `+verb+` ${`+variable+`:?} --help`)
		}
	})
}

func checkout(t *testing.T) string {
	t.Helper()
	dir, err := filepath.Abs("..")
	must(t, err)
	return dir
}

func TestGoInstallFromAClone(t *testing.T) {
	need(t, "git")
	origin, clone, bin := t.TempDir(), t.TempDir(), t.TempDir()
	git := func(args ...string) {
		t.Helper()
		run(t, origin, slices.Concat([]string{
			"-i", "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "git", "-c", "user.name=test", "-c", "user.email=test@example.com",
		}, args)...)
	}
	// The origin has what a commit of the checkout would have now.
	git("init")
	git("--work-tree", checkout(t), "add", "--all")
	git("commit", "--message", "Release")
	git("tag", "v0.4.5")
	git("clone", "file://"+origin, clone)
	run(t, clone, "GOBIN="+bin, "CGO_ENABLED=0", "go", "install", "-trimpath", "-buildvcs=true", "./cmd/...")
	must(t, os.RemoveAll(clone))
	wantWorking(t, bin, "v0.4.5")
}

func TestTheCommentedConfigIsValidEitherWay(t *testing.T) {
	text := read(t, "config.yaml")
	shipped, err := config.Parse("config.yaml", []byte(text))
	must(t, err)
	enabled, err := config.Parse("config.yaml", regexp.MustCompile(`(?m)^#(\w|  )`).ReplaceAll([]byte(text), []byte("$1")))
	must(t, err)
	if len(shipped.Chain.Classes) != 0 || len(enabled.Chain.Classes) != 3 || enabled.Slurm == nil {
		t.Errorf("got %+v as shipped, and %+v with all turned on", shipped, enabled)
	}
	if enabled.Slurm = nil; !reflect.DeepEqual(enabled.Startup, shipped.Startup) {
		t.Errorf("it gives the defaults as %+v, and they are %+v", enabled.Startup, shipped.Startup)
	}
}
