package e2e

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

// crowd opens connections that send a request, or with "" nothing, and never read.
func crowd(t *testing.T, n int, network, address, request string) (leave func()) {
	t.Helper()
	var conns []net.Conn
	leave = func() {
		for _, conn := range conns {
			_ = conn.Close() // the scheduler may have been first
		}
	}
	t.Cleanup(leave)
	for range n {
		eventually(t, "the scheduler takes a connection", func() bool {
			conn, err := net.Dial(network, address) // a full backlog refuses it
			if err == nil {
				conns = append(conns, conn)
				_, _ = conn.Write([]byte(request)) // it may be closed already
			}
			return err == nil
		})
	}
	return leave
}

func TestNoCrowdOfConnectionsLocksOthersOut(t *testing.T) {
	needTools(t, "prlimit")
	l := fakeLab(t, fakemaster.Options{})
	l.plainNode("only")
	address := "127.0.0.1:" + freePort(t)
	policy := l.policy(fmt.Sprintf("users: {nobody: {token_sha256: %x}}", sha256.Sum256([]byte("sesame"))))
	s := l.schedule("lab", slices.Concat(policy, []string{"--listen", address})...)
	s.crash()
	s.wrapper = []string{"prlimit", "--nofile=1024"}
	s.start()
	waiting := s.waits(s.submit("--device none", "true"), "none")
	poll := fmt.Sprintf("GET /v1/jobs/%d?after=%d HTTP/1.1\r\nHost: a\r\n", waiting.ID, waiting.Revision)

	for _, c := range []struct{ network, address, request string }{
		{"unix", s.socket, ""},
		{"tcp", address, ""},
		{"tcp", address, "POST /v1/jobs HTTP/1.1\r\nHost: a\r\nContent-Length: 1000\r\n\r\n"},
		{"tcp", address, poll + "Authorization: Bearer sesame\r\n\r\n"},
	} {
		leave := crowd(t, 1100, c.network, c.address, c.request)
		wantEqual(t, "the output of a job", today().ask(s, "run echo hello"), "hello\n")
		remote := jobs.NewClient("http://"+address, "sesame")
		_, err := remote.Cluster(context.Background())
		must(t, err)
		remote.Close()
		leave()
	}
	// Without the limits the crowd would time out in the end, so the answers above are not proof enough.
	if log := readFile(s.log); strings.Contains(log, "too many open files") || !strings.Contains(log, "too many connections") {
		t.Error("the scheduler has not made room in time")
	}
}
