//go:build bench

package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// nomadConfig is one server and client, with room for four jobs. It looks for no cloud, Consul, Vault or update.
const nomadConfig = `
data_dir = "%[1]s/data"
bind_addr = "127.0.0.1"
disable_update_check = true
advertise {
  http = "127.0.0.1"
  rpc = "127.0.0.1"
  serf = "127.0.0.1"
}
consul {
  auto_advertise = false
  server_auto_join = false
  client_auto_join = false
}
server {
  enabled = true
  bootstrap_expect = 1
}
client {
  enabled = true
  servers = ["127.0.0.1"]
  network_interface = "lo"
  cpu_total_compute = %[2]d
  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist" = "raw_exec"
  }
}
plugin "raw_exec" {
  config { enabled = true }
}
`

const nomadJob = `{"Job":{"ID":%q,"Type":"batch","TaskGroups":[{"Name":"job","Tasks":[
	{"Name":"job","Driver":"raw_exec","Config":{"command":"/bin/true"},"Resources":{"CPU":1000,"MemoryMB":32}}]}]}}`

// nomad runs jobs with no device and no confinement. It is called over HTTP, which spares it the start of its client.
type nomad struct {
	t      *testing.T
	http   *http.Client
	serial int
	queued []string
}

// startNomad gives the agent a network namespace that has only loopback. It sees no cgroups, so it leaves none behind.
func startNomad(t *testing.T) batchSystem {
	t.Helper()
	confinedModes(t)
	path, err := exec.LookPath(cmp.Or(os.Getenv("NOMAD_BIN"), "nomad"))
	if err != nil {
		t.Skip("needs Nomad: put it on the PATH, or set NOMAD_BIN")
	}
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "nomad.hcl"), fmt.Appendf(nil, nomadConfig, dir, 1000*jobsAtOnce), 0o644))
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	// As the first process of a pid namespace, it takes its helpers with it.
	agent := exec.Command("sh", "-c", `mount --make-rprivate / && mount -t proc proc /proc && umount -l /sys/fs/cgroup && ip link set lo up && exec "$@"`,
		"sh", path, "agent", "-config", filepath.Join(dir, "nomad.hcl"))
	agent.Env = []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + dir}
	agent.Stdout, agent.Stderr = log, log
	agent.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID}
	must(t, agent.Start())
	transport := &http.Transport{DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
		return dialInside(agent.Process.Pid, address)
	}}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		_ = agent.Process.Kill() // it may have exited
		_ = agent.Wait()
		if text := readFile(log.Name()); t.Failed() {
			t.Logf("the end of Nomad's log:\n%s", text[max(0, len(text)-3000):])
		}
	})
	n := &nomad{t: t, http: &http.Client{Transport: transport, Timeout: patience}}
	eventually(t, "Nomad's node is ready", func() bool {
		var nodes []struct{ Status string }
		_, err := n.call("nodes", "", &nodes)
		return err == nil && len(nodes) == 1 && nodes[0].Status == "ready"
	})
	return n
}

// dialInside connects from within a process's network namespace.
func dialInside(pid int, address string) (conn net.Conn, err error) {
	theirs, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ours, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	if err := unix.Setns(int(theirs.Fd()), unix.CLONE_NEWNET); err != nil {
		return nil, err
	}
	conn, err = net.Dial("tcp", address)
	return conn, errors.Join(err, unix.Setns(int(ours.Fd()), unix.CLONE_NEWNET))
}

// call is a POST if there is a body. It returns the index from which to wait for a change.
func (n *nomad) call(path, body string, answer any) (index string, _ error) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequest(method, "http://127.0.0.1:4646/v1/"+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	resp, err := n.http.Do(request)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		return "", errors.Join(err, fmt.Errorf("%s: %s: %s", path, resp.Status, text))
	}
	return resp.Header.Get("X-Nomad-Index"), json.Unmarshal(text, answer)
}

func (n *nomad) run() error {
	n.enqueue()
	n.drain()
	return nil
}

func (n *nomad) enqueue() {
	n.serial++
	id := fmt.Sprint("job", n.serial)
	_, err := n.call("jobs", fmt.Sprintf(nomadJob, id), new(struct{}))
	must(n.t, err)
	n.queued = append(n.queued, id)
}

func (n *nomad) drain() {
	for _, id := range n.queued {
		for index, state := "0", ""; state != "complete"; {
			var allocations []struct{ ClientStatus string }
			var err error
			index, err = n.call("job/"+id+"/allocations?index="+index, "", &allocations)
			must(n.t, err)
			if len(allocations) > 0 {
				state = allocations[0].ClientStatus
			}
			if state == "failed" || state == "lost" {
				n.t.Fatalf("Nomad's %s is %s", id, state)
			}
		}
	}
	n.queued = nil
}
