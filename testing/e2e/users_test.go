package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/scheduler"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

// Two users that every Debian has.
const nobody, daemon = 65534, 1

// policy writes a policy in which ME is the current user, and returns the flag for it.
func (l *lab) policy(text string) []string {
	me, err := user.Current()
	must(l.t, err)
	path := filepath.Join(l.dir, "policy.yaml")
	must(l.t, os.WriteFile(path, []byte(strings.ReplaceAll(text, "ME", me.Username)), 0o644))
	return []string{"--policy", path}
}

func (s *service) as(uid uint32, args ...string) *exec.Cmd {
	cmd := s.hotbay(args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return cmd
}

func TestUsersAreKeptApart(t *testing.T) {
	confinedModes(t)
	keptApart(t, fakeLab(t, fakemaster.Options{}))
}

func TestMesosUsersAreKeptApart(t *testing.T) { keptApart(t, realLab(t)) }

func keptApart(t *testing.T, l *lab) {
	l.plainNode("only")
	s := l.schedule("lab", append(l.policy(`projects: {vision: {members: ["@daemon"]}}`), "--allow-root=false")...)
	job := s.detach(s.as(daemon, runArgs("--detach --json --project vision --env KEY=hidden", "id -u; echo private; "+forever)...))
	s.reaches(job, jobs.Running)
	id := fmt.Sprint(job.ID)
	eventually(t, "its owner reads its output", func() bool {
		out, _ := output(t, s.as(daemon, "logs", id), 0)
		return out == "1\nprivate\n"
	})

	for _, c := range []struct {
		uid     uint32
		args    []string
		status  int
		mention string
	}{
		{nobody, []string{"kill", id}, 1, "belongs to daemon"},
		{nobody, []string{"logs", id}, 1, "belongs to daemon"},
		{0, []string{"logs", id}, 1, "belongs to daemon"},
		{nobody, runArgs("--project vision", "true"), 125, "does not list nobody"},
		{0, runArgs("", "true"), 125, "--allow-root"},
		{54321, []string{"jobs"}, 1, "does not know user 54321"},
	} {
		_, message := output(t, s.as(c.uid, c.args...), c.status)
		wantIn(t, message, c.mention)
	}
	if list, _ := output(t, s.as(nobody, "jobs", "--json"), 0); strings.Contains(list, "private") || strings.Contains(list, "hidden") {
		t.Errorf("another user sees the command or the environment: %s", list)
	}

	// The agent would follow such a link, as root.
	out, _ := output(t, s.as(nobody, runArgs("", "echo mine >/dev/stdout; ln -sf ../"+job.Last().Task+"/stdout stdout; ln -sf ../job-1.1/stdout stderr")...), 0)
	wantEqual(t, "the output of a job that has swapped its files for links", out, "mine\n")
	wantEqual(t, "the state of the first job", s.reaches(job, jobs.Running).State, jobs.Running)
	s.kill(job) // root may
}

func TestTCPNeedsAToken(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	l.plainNode("only")
	cert, key := certify(t, filepath.Join(l.dir, "tls"))
	address := "127.0.0.1:" + freePort(t)
	policy := l.policy(fmt.Sprintf("users: {ME: {token_sha256: %x}}", sha256.Sum256([]byte("sesame"))))
	s := l.schedule("lab", slices.Concat(policy, []string{"--listen", address, "--tls-cert", cert, "--tls-key", key})...)
	remote := func(token string, args ...string) *exec.Cmd {
		cmd := s.hotbay(args...)
		cmd.Env = append(cmd.Env, "HOTBAY_SOCKET=https://"+address, "HOTBAY_TOKEN="+token, "SSL_CERT_FILE="+cert)
		return cmd
	}
	out, _ := output(t, remote("sesame", "run", "id", "-u"), 0)
	wantEqual(t, "the job's uid", out, fmt.Sprintln(os.Geteuid()))
	for _, token := range []string{"", "barley"} {
		_, message := output(t, remote(token, "jobs"), 1)
		wantIn(t, message, "needs a valid token")
	}
	l.policy("users: {}")
	eventually(t, "the token has been revoked", func() bool { return remote("sesame", "jobs").Run() != nil })
}

func TestMesosWithTheACLsOfTheManual(t *testing.T) {
	dir := t.TempDir()
	_, acls, _ := strings.Cut(readFile("../../docs/reference/scheduler.md"), "```json\n")
	acls, _, _ = strings.Cut(acls, "```")
	for name, text := range map[string]string{
		"acls": acls, "secret": "sesame",
		"credentials": `{"credentials":[{"principal":"lab","secret":"sesame"},{"principal":"guest","secret":"sesame"}]}`,
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	l := realLab(t, "--authenticate_frameworks", "--authenticate_http_frameworks", "--http_framework_authenticators=basic",
		"--authenticate_http_readonly", "--authenticate_http_readwrite", "--credentials="+dir+"/credentials", "--acls=file://"+dir+"/acls")
	l.agentFlags = map[string]string{
		"authenticate_http_readonly": "true", "authenticate_http_readwrite": "true", "http_credentials": dir + "/credentials", "acls": "file://" + dir + "/acls",
	}
	n := l.plainNode("only")
	s := l.schedule("lab", "--role", "lab", "--principal", "lab", "--secret-file", dir+"/secret")
	out, _ := output(t, s.as(nobody, runArgs("", "echo private")...), 0)
	wantEqual(t, "the output", out, "private\n")

	files, _ := filepath.Glob(n.path("agent/slaves/*-S0/frameworks/*/executors/*/runs/*-*/output/job-1.1/stdout"))
	agent := mesos.URL{Address: mesos.Address{IP: "127.0.0.1"}}
	for _, flag := range n.agent.agentFlags {
		_, _ = fmt.Sscanf(flag, "--port=%d", &agent.Address.Port)
	}
	for secret, principals := range map[string]map[string]string{"": {"": "401"}, "sesame": {"guest": "403", "lab": "private"}} {
		for principal, want := range principals {
			client, err := wire.NewClient(wire.Options{Master: l.master, Principal: principal, Secret: secret})
			must(t, err)
			data, err := client.ReadFile(t.Context(), agent, files[0], 0)
			wantIn(t, fmt.Sprint(string(data), err), want)
		}
	}
	other := slices.Concat(s.flags, []string{"--state-dir", l.dir + "/other", "--socket", l.dir + "/other.sock", "--principal"})
	for principal, want := range map[string]string{"guest": "Not authorized", "stranger": "check the principal"} {
		_, message := output(t, s.hotbay(slices.Concat(other, []string{principal})...), 1)
		wantIn(t, message, want)
	}
}
