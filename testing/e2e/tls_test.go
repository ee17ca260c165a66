package e2e

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/testbed/testca"
	"github.com/hotbay/hotbay/internal/tlsfiles"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

// fromTLSPage returns the words of an example, with the authority's folder for the manual's.
func fromTLSPage(t *testing.T, ca *testca.Authority, pattern string) []string {
	t.Helper()
	return strings.Fields(strings.ReplaceAll(example(t, "docs/reference/tls.md", pattern), "/etc/hotbay/tls", ca.Dir))
}

func mesosTLSFlags(t *testing.T, ca *testca.Authority) []string {
	t.Helper()
	return fromTLSPage(t, ca, `\ntls="(.*?)"`)
}

// behindTLS returns the address of a proxy that requires a client certificate.
func behindTLS(t *testing.T, files tlsfiles.Files, target string) string {
	t.Helper()
	config, err := files.Server()
	must(t, err)
	// By default, Mesos has nothing better in common with Go.
	config.MaxVersion, config.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_RSA_WITH_AES_128_CBC_SHA}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", config)
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go forwardTo(target, client)
		}
	}()
	return listener.Addr().String()
}

func forwardTo(target string, client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client) // either side may hang up
	}()
	_, _ = io.Copy(client, server)
}

// announceLeader registers a master in ZooKeeper.
func announceLeader(t *testing.T, zooKeeper, master string) {
	t.Helper()
	conn, _, err := zk.Connect([]string{zooKeeper}, patience, zk.WithLogger(log.New(io.Discard, "", 0)))
	must(t, err)
	defer conn.Close()
	_, port, _ := net.SplitHostPort(master)
	data := fmt.Appendf(nil, `{"address":{"hostname":"localhost","port":%s}}`, port)
	_, err = conn.Multi(
		&zk.CreateRequest{Path: "/mesos", Acl: zk.WorldACL(zk.PermAll)},
		&zk.CreateRequest{Path: "/mesos/json.info_0000000001", Data: data, Acl: zk.WorldACL(zk.PermAll)},
	)
	must(t, err)
}

func TestTheSchedulerCombinesZooKeeperWithAClientCertificate(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	zooKeeper, ca := startZooKeeper(t), testca.New(t)
	master := behindTLS(t, ca.Issue("host"), l.master)
	l.master = "zk://" + zooKeeper + "/mesos"
	l.plainNode("only")
	s := l.schedule("lab", "--mesos-tls")
	job := s.waits(s.submit("", "true"), "no master is registered")
	announceLeader(t, zooKeeper, master)
	s.waits(job, "unknown authority")

	s.crash()
	s.start("--mesos-ca", ca.Dir+"/ca.crt")
	s.waits(job, "may require a client certificate")
	s.crash()
	s.start(mesosTLSFlags(t, ca)...)
	s.reaches(job, jobs.Finished)
}

func TestTheProviderAndTheDoctorPresentAClientCertificate(t *testing.T) {
	l := offersLab(t)
	n, ca := l.plainNode("only"), testca.New(t)
	n.configure(brisk)
	card := n.plug(1)
	agent := []string{"--agent", behindTLS(t, ca.Issue("host"), l.addressOf(n))}
	flags := slices.Concat(agent, mesosTLSFlags(t, ca))
	l.provide(n, flags...)
	l.buy().isOffered("card:{%s}", card.ID)

	wantIn(t, n.findings(flags...), "agent Mesos 1.12.0")
	wantIn(t, n.findings(append(agent, "--mesos-ca", ca.Dir+"/ca.crt")...), "FAIL agent", "may require a client certificate")
	wantIn(t, n.findings(agent...), "FAIL agent", "may take only TLS")
}

// findings are the doctor's, whatever it makes of the rest of the host.
func (n *node) findings(args ...string) string {
	out, _ := n.hotbay(append([]string{"doctor"}, args...)...).CombinedOutput()
	return strings.Join(strings.Fields(string(out)), " ")
}

func TestMistakesInTheTLSFlagsAreNamed(t *testing.T) {
	t.Parallel()
	h := newHost(t, unconfined)
	h.configure(brisk)
	for _, verb := range []string{"scheduler --master", "provider --agent", "doctor --agent"} {
		for flags, want := range map[string]string{
			"127.0.0.1:1 --mesos-cert me.crt":    "mesos-key",
			"127.0.0.1:1 --mesos-ca /nowhere/ca": "/nowhere/ca: no such file",
			"http://127.0.0.1:1 --mesos-tls":     "the address has http://",
		} {
			_, message := output(t, h.hotbay(strings.Fields(verb+" "+flags)...), 1)
			wantIn(t, message, want)
		}
	}
}

func TestJobCommandsPresentAClientCertificate(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	l.plainNode("only")
	ca := testca.New(t)
	api, user, stranger := ca.Issue("api"), ca.Issue("user"), testca.New(t).Issue("stranger")
	address := "127.0.0.1:" + freePort(t)
	policy := l.policy(fmt.Sprintf("users: {ME: {token_sha256: %x}}", sha256.Sum256([]byte("sesame"))))
	s := l.schedule("lab", slices.Concat(policy, []string{"--listen", address, "--tls-cert", api.Cert, "--tls-key", api.Key, "--tls-client-ca", api.CA})...)
	remote := func(files tlsfiles.Files, args ...string) *exec.Cmd {
		cmd := s.hotbay(args...)
		cmd.Env = append(cmd.Env, "HOTBAY_SOCKET=https://"+address, "HOTBAY_TOKEN=sesame",
			"HOTBAY_TLS_CA="+api.CA, "HOTBAY_TLS_CERT="+files.Cert, "HOTBAY_TLS_KEY="+files.Key)
		return cmd
	}
	out, _ := output(t, remote(user, "run", "echo", "hello"), 0)
	wantEqual(t, "the job's output", out, "hello\n")
	for _, args := range []string{"jobs", "logs 1", "devices"} {
		output(t, remote(user, strings.Fields(args)...), 0)
		for _, files := range []tlsfiles.Files{{}, stranger} {
			_, message := output(t, remote(files, strings.Fields(args)...), 1)
			wantIn(t, message, "the scheduler at https://"+address)
		}
	}
	_, message := output(t, remote(tlsfiles.Files{Cert: user.Cert}, "jobs"), 1)
	wantIn(t, message, "$HOTBAY_TLS_KEY", "both a certificate and its key")
}

// realNode is a real agent, which has yet to be started.
func (l *lab) realNode() *node {
	agent := newRealMesos(l.t)
	agent.set("master", l.master)
	n := &node{host: agent.host, agent: agent}
	l.nodes = append(l.nodes, n)
	l.t.Cleanup(l.close)
	return n
}

func TestMesosRequiresClientCertificates(t *testing.T) {
	master, l, ca := newRealMesos(t), newLab(t), testca.New(t)
	ca.Issue("host")
	l.master = "zk://" + startZooKeeper(t) + "/mesos"
	master.env = fromTLSPage(t, ca, "```sh\n(LIBPROCESS_SSL_ENABLED.*?)```")
	master.startMaster("--zk=" + l.master)

	n := l.realNode()
	n.configure(brisk)
	card := n.plug(1)
	forExecutors := map[string]string{"HOTBAY_CONFIG": n.path("config.yaml"), "PATH": "/usr/bin:/bin"}
	for _, setting := range master.env {
		name, value, _ := strings.Cut(setting, "=")
		forExecutors[name] = value
	}
	text, err := json.Marshal(forExecutors)
	must(t, err)
	n.agent.env = master.env
	n.agent.set("executor_environment_variables", string(text))
	n.agent.startAgent()

	onlyCA, flags := []string{"--mesos-ca", ca.Dir + "/ca.crt"}, mesosTLSFlags(t, ca)
	s := l.schedule("lab")
	job := s.waits(s.submit("--device card", "echo $HOTBAY_DEVICES"), "may take only TLS")
	s.crash()
	s.start(onlyCA...)
	s.waits(job, "may require a client certificate, or another one")
	l.provide(n, flags...)
	s.crash()
	s.start(flags...)
	s.reaches(job, jobs.Finished)
	out, _ := output(t, s.hotbay("logs", fmt.Sprint(job.ID)), 0)
	wantEqual(t, "the output, which the agent serves", out, card.ID+"\n")

	agent := []string{"--agent", l.addressOf(n)}
	wantIn(t, n.findings(slices.Concat(agent, flags)...), "ok agent Mesos 1.")
	wantIn(t, n.findings(slices.Concat(agent, onlyCA)...), "FAIL agent", "may require a client certificate")
}
