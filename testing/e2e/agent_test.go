package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

func TestTasksRideOutAnAgentRestart(t *testing.T) {
	h := inBest(t)
	card := h.plug(1)
	a := h.start()
	a.run(task("long", obedient))
	a.run(task("short", "until test -e go; do sleep 0.01; done", the(card)))

	a.Crash()
	must(t, os.WriteFile(a.file("short", "go"), nil, 0o644))
	eventually(t, "the short task has ended", func() bool { return strings.Contains(readFile(a.Sandbox()+"/stderr"), "task ended") })
	added := h.plug(2)
	a.wentThrough("short", mesos.TaskRunning)
	a.Restart()

	a.ends("short", mesos.TaskFinished, api.CauseExited)
	a.sees(card.ID, api.Free)
	a.sees(added.ID, api.Free)
	wantEqual(t, "the long task", a.ask("long", "echo alive"), "alive")
	a.kill("long")
	a.wentThrough("long", mesos.TaskRunning, mesos.TaskKilling, mesos.TaskKilled)
}

func TestTheExecutorGivesUpOnAnAgentThatWillNotReturn(t *testing.T) {
	for name, option := range map[string]func(*fakeagent.Options){
		"no checkpoint":    func(o *fakeagent.Options) { o.Framework = &mesos.FrameworkInfo{} },
		"recovery timeout": func(o *fakeagent.Options) { o.RecoveryTimeout = 300 * time.Millisecond },
	} {
		t.Run(name, func(t *testing.T) {
			a := inBest(t).start(option)
			a.run(task("job", "echo $$; "+forever))
			a.prints("job", "\n")
			a.Crash()
			wantEqual(t, "the exit status", a.exits().ExitStatus(), 1)
			wantEqual(t, "its task is running", isRunning(a.stdout("job")), false)
		})
	}
}

func TestShutdownEndsEveryTask(t *testing.T) {
	for name, shutDown := range map[string]func(*agent){
		"SHUTDOWN": func(a *agent) { a.Shutdown() },
		"SIGTERM":  func(a *agent) { must(a.t, a.Process().Signal(syscall.SIGTERM)) },
	} {
		t.Run(name, func(t *testing.T) {
			h := inBest(t)
			h.plug(1)
			// The executor believes that it has a second, and is given more.
			a := h.start(func(o *fakeagent.Options) { o.Env = append(o.Env, "MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD=1secs") })
			stubborn := task("stubborn", "trap '' TERM; echo ready; "+forever, anyCard)
			stubborn.KillPolicy = grace(time.Hour)
			a.run(stubborn)
			a.prints("stubborn", "ready")
			shutDown(a)
			a.ends("stubborn", mesos.TaskKilled, api.CauseShutdown)
			a.ends("capacity", mesos.TaskKilled, api.CauseShutdown)
			a.exitsCleanly()
		})
	}
}

func TestAnIdleExecutorExits(t *testing.T) {
	h := inBest(t)
	h.configure("idle_timeout: 100ms")
	a := h.startBare()
	a.finish(task("job", "sleep 0.3"))
	a.exitsCleanly()
	a.finish(task("later", "true"))
}

func TestADrainedExecutorDoesNotWaitForItsIdleTimeout(t *testing.T) {
	h := inBest(t)
	h.configure("idle_timeout: 1h")
	for _, a := range []*agent{h.start(), h.startBare()} {
		a.run(task("job", "trap 'sleep 0.2; exit' TERM; echo ready; while :; do sleep 0.05; done"))
		a.prints("job", "ready")
		a.Drain()
		wantEqual(t, "the reason", a.ends("job", mesos.TaskKilled, api.CauseKilled).Reason, mesos.ReasonAgentDraining)
		a.exitsCleanly()
	}
}

func TestAKillDoesNotWaitForASlowUserLookup(t *testing.T) {
	h := inBest(t)
	must(t, os.WriteFile(h.path("getent"), []byte("#!/bin/sh\ntouch asked; exec sleep 600"), 0o755))
	a := h.start(func(o *fakeagent.Options) { o.Env = append(o.Env, "PATH="+h.dir+":"+os.Getenv("PATH")) })
	a.launch(specTask("job", api.Spec{Command: []string{"true"}, User: "ldap-user"}))
	eventually(t, "getent has been asked", func() bool { return exists(a.Sandbox() + "/asked") })
	a.kill("job")
}

// certify writes a key and a self-signed certificate for loopback.
func certify(t *testing.T, path string) (certFile, keyFile string) {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "localhost"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	must(t, os.WriteFile(path+".crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	must(t, os.WriteFile(path+".key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600))
	return path + ".crt", path + ".key"
}

func TestTLSWithVerificationBothWays(t *testing.T) {
	h := inBest(t)
	certFile, keyFile := certify(t, h.path("tls"))
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	must(t, err)
	authorities := x509.NewCertPool()
	authorities.AddCert(pair.Leaf)
	h.start(func(o *fakeagent.Options) {
		o.Token = "token"
		o.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: authorities}
		// By default, a real agent has nothing better in common with Go.
		o.TLS.MaxVersion, o.TLS.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_RSA_WITH_AES_128_CBC_SHA}
		o.Env = append(o.Env, "LIBPROCESS_SSL_ENABLED=true", "LIBPROCESS_SSL_VERIFY_SERVER_CERT=true",
			"LIBPROCESS_SSL_CA_FILE="+certFile, "LIBPROCESS_SSL_CERT_FILE="+certFile, "LIBPROCESS_SSL_KEY_FILE="+keyFile)
	}).finish(task("job", "true"))
}

func TestDomainSocket(t *testing.T) {
	inBest(t).start(func(o *fakeagent.Options) {
		o.DomainSocket, o.Token = true, "token"
		o.Env = append(o.Env, "MESOS_AGENT_ENDPOINT=", "MESOS_SLAVE_PID=slave(1)@")
	}).finish(task("job", "true"))
}

func TestARefusedTokenEndsTheExecutor(t *testing.T) {
	a := inBest(t).startBare(func(o *fakeagent.Options) {
		o.Token = "right"
		o.Env = append(o.Env, "MESOS_EXECUTOR_AUTHENTICATION_TOKEN=wrong")
	})
	a.launch(task("job", "true"))
	wantEqual(t, "the exit status", a.exits().ExitStatus(), 1)
	wantIn(t, readFile(a.Sandbox()+"/stderr"), "401 Unauthorized")
}
