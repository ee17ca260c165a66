package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/amd"
	"github.com/hotbay/hotbay/devicemgr/nvidia"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/testbed/gputree"
	"github.com/hotbay/hotbay/mesos/provider"
)

// want takes one "LEVEL text" for each finding, whose text may be a part.
func want(t *testing.T, findings []Finding, lines ...string) {
	t.Helper()
	if len(findings) != len(lines) {
		t.Fatalf("got %q, want %q", findings, lines)
	}
	for i, f := range findings {
		level, text, _ := strings.Cut(lines[i], " ")
		if string(f.Level) != level || !strings.Contains(f.Text+" "+f.Remedy, text) || (f.Level == Warning || f.Level == Failure) && f.Remedy == "" {
			t.Errorf("got %q, want %q", f, lines[i])
		}
	}
}

func TestAgentFlags(t *testing.T) {
	type flags = map[string]string
	const limiting = "cgroups/cpu,cgroups/mem,cgroups/pids"
	cgroups := t.TempDir()
	if err := errors.Join(os.Mkdir(cgroups+"/mesos", 0o755), os.WriteFile(cgroups+"/mesos/cgroup.subtree_control", []byte("cpu memory pids\n"), 0o644)); err != nil {
		t.Fatal(err)
	}
	lookup := func(_ context.Context, name string) ([]string, error) {
		if name != "node1" {
			return nil, errors.New("no such host")
		}
		return []string{"192.0.2.1"}, nil
	}
	report := api.Report{Devices: []api.Device{{ID: "a", Class: "card"}, {ID: "b", Class: "card"}}}
	for name, c := range map[string]struct {
		flags   flags
		unified bool
		want    []string
	}{
		"the defaults on v1":                   {nil, false, []string{"ok suit"}},
		"the defaults on v2":                   {nil, true, []string{"warn cgroups/pids"}},
		"controllers on v2":                    {flags{"isolation": "cgroups/cpu,cgroups/mem,cgroups/pids"}, true, []string{"ok suit"}},
		"posix launcher":                       {flags{"launcher": "posix"}, false, []string{"warn --launcher=linux"}},
		"all controllers":                      {flags{"isolation": "cgroups/all"}, true, []string{"FAIL pids,io,cpuset,hugetlb", "FAIL denies every card"}},
		"allowed devices":                      {flags{"isolation": "cgroups/devices", "allowed_devices": "{}"}, false, []string{"warn --allowed_devices"}},
		"its own GPUs":                         {flags{"isolation": "cgroups/devices,gpu/nvidia"}, false, []string{"FAIL denies", "warn gpu/nvidia"}},
		"only Docker":                          {flags{"containerizers": "docker"}, false, []string{"warn --executor-image"}},
		"static cards":                         {flags{"resources": "cpus:4; card(lab):{a}"}, false, []string{"warn --resources has card"}},
		"those in JSON":                        {flags{"resources": `[{"name": "card"}]`}, false, []string{"warn --resources has card"}},
		"no root cgroup":                       {flags{"isolation": limiting, "cgroups_root": "missing"}, true, []string{"FAIL --agent_subsystems=cpu,memory,pids"}},
		"a controller that is not handed down": {flags{"isolation": limiting + ",cgroups/io"}, true, []string{"FAIL --agent_subsystems=cpu,memory,pids,io"}},
		"systemd on v2":                        {flags{"isolation": limiting, "systemd_enable_support": "true"}, true, []string{"FAIL --no-systemd_enable_support"}},
		"systemd on v1":                        {flags{"isolation": limiting, "systemd_enable_support": "true"}, false, []string{"ok suit"}},
		"a known hostname":                     {flags{"hostname": "node1"}, false, []string{"ok suit"}},
		"an unknown hostname":                  {flags{"hostname": "node2"}, false, []string{`warn "node2" does not resolve`}},
		"a work folder in memory":              {flags{"work_dir": "/dev/shm"}, false, []string{"FAIL --work_dir on a disk"}},
		"a longer name":                        {flags{"resources": "smartcard:2"}, false, []string{"ok suit"}},
	} {
		t.Run(name, func(t *testing.T) {
			all := flags{"containerizers": "docker,mesos", "launcher": "linux", "isolation": "posix/cpu,posix/mem"}
			maps.Copy(all, c.flags)
			host := agentHost{systemd: true, lookup: lookup}
			if c.unified {
				host.unified = cgroups
			}
			want(t, judgeFlags(t.Context(), all, config.Config{Startup: config.Startup{Isolation: true}}, report, host), c.want...)
		})
	}
}

func TestAgentAnswers(t *testing.T) {
	const agent = `{"flags":{"containerizers":"mesos","launcher":"linux"}}`
	for name, c := range map[string]struct {
		version, flags, secret string
		offers                 *config.Offers
		want                   []string
	}{
		"good":           {"1.11.0", agent, "s", new(config.Offers), []string{"ok 1.11.0", "ok suit"}},
		"old":            {"1.3.2", agent, "s", nil, []string{"ok 1.3.2", "ok suit"}},
		"old for offers": {"1.3.2", agent, "s", new(config.Offers), []string{"FAIL 1.8", "ok suit"}},
		"too old":        {"0.28.2", agent, "s", nil, []string{"FAIL 1.3", "ok suit"}},
		"no secret":      {"1.11.0", agent, "", nil, []string{"ok 1.11.0", "warn --secret-file"}},
		"a master":       {"1.11.0", `{"flags":{"quorum":"1"}}`, "s", nil, []string{"ok 1.11.0", "FAIL not of the master"}},
		"not Mesos":      {"", "<html>", "s", nil, []string{"FAIL no release", "FAIL See that the agent runs there"}},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if _, secret, _ := r.BasicAuth(); r.URL.Path == "/version" {
					fmt.Fprintf(w, `{"version":%q}`, c.version)
				} else if secret != "s" {
					w.WriteHeader(http.StatusUnauthorized)
				} else {
					fmt.Fprint(w, c.flags)
				}
			}))
			defer server.Close()
			client, err := provider.NewClient(provider.Options{Agent: server.URL, Principal: "p", Secret: c.secret})
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			want(t, Agent(t.Context(), client, config.Config{Offers: c.offers}, api.Report{}), c.want...)
		})
	}
}

func TestGPUDrivers(t *testing.T) {
	tree := gputree.New(t)
	plugin := &nvidia.Plugin{Root: tree.Root, SMI: tree.SMI()}
	check := func() []Finding {
		return GPUs(devicemgr.Chain{Steps: []devicemgr.Step{{Plugin: plugin}, {Plugin: &amd.Plugin{Root: tree.Root}}}})
	}
	const gpu, sound = "sys/bus/pci/devices/0000:3b:00.0/", "sys/bus/pci/devices/0000:3b:00.1/"
	for path, text := range map[string]string{gpu + "vendor": "0x10de", gpu + "class": "0x030200", sound + "vendor": "0x10de", sound + "class": "0x040300"} {
		tree.Write(path, text+"\n")
	}
	want(t, check(), "warn 0000:3b:00.0 has no driver", "warn /dev/kfd is missing")
	tree.Link("dev/kfd", "/dev/null")
	tree.Link(gpu+"driver", "../drivers/nouveau")
	want(t, check(), "warn Keep nouveau off it", "ok ROCm")
	tree.Link(gpu+"driver", "../drivers/nvidia")
	tree.Drive(gputree.GPU{Address: "0000:3b:00.0", UUID: "GPU-a"})
	want(t, check(), "ok driver has 1", "FAIL nvidiactl", "warn nvidia-modprobe", "ok ROCm")
	tree.Link("dev/nvidiactl", "/dev/null")
	tree.Link("dev/nvidia-uvm", "/dev/null")
	want(t, check(), "ok driver has 1", "ok ROCm")
	plugin.SMI += "-missing"
	want(t, check(), "ok driver has 1", "warn nvidia-smi is not installed", "ok ROCm")
}

func TestUnknownOwners(t *testing.T) {
	c := config.Config{Owners: []string{"root", "no-such-user", "@root", "@no-such-group"}}
	want(t, Owners(t.Context(), c), "warn no-such-user", "warn no-such-group")
}

func TestDevices(t *testing.T) {
	want(t, Devices(devicemgr.Chain{}, api.Report{}), "warn hotbay init")
	hot := func(id string) api.Device {
		return api.Device{ID: id, Class: "card", State: api.Unhealthy, Reason: "too hot"}
	}
	want(t, Devices(devicemgr.Chain{Classes: map[string]devicemgr.Class{"dongle": {}}}, api.Report{
		Devices:  []api.Device{hot("a"), hot("b"), {ID: "c", Class: "card", State: api.Free}},
		Problems: []api.Problem{{Source: "ledger", Message: "it is damaged"}, {Source: "plug-in p"}, {Source: "slurm"}},
	}), "ok 1 free, 2 unhealthy", "warn a, b: unhealthy: too hot", "warn dongle has no device", "FAIL ledger: it is damaged")
}

// The findings before the last are about the container that the test may be in.
func TestTheRuntimeIsLookedFor(t *testing.T) {
	for text, line := range map[string]string{
		"": "skip cannot have images",
		"containers: {runtime: docker, command: [sh]}":              "ok /sh",
		"containers: {runtime: podman, command: [/no/such/podman]}": "FAIL Install podman",
	} {
		c, err := config.Parse("config", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		findings := Containers(c)
		want(t, findings[len(findings)-1:], line)
	}
}
