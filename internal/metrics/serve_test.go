package metrics

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestIdleConnectionsMakeWayForAScrape(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- serve(ctx, listener, slog.New(slog.DiscardHandler)) }()
	defer func() {
		stop()
		must(t, <-served)
	}()

	var conns []net.Conn
	for range maxOwnConnections + 1 {
		conn, err := net.Dial("tcp", listener.Addr().String())
		must(t, err)
		defer conn.Close()
		must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		fmt.Fprint(conn, "GET /metrics HTTP/1.1\r\nHost: hotbay\r\n\r\n")
		answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(t, err)
		must(t, answer.Body.Close())
		if answer.StatusCode != http.StatusOK {
			t.Fatal(answer.Status)
		}
		conns = append(conns, conn)
	}
	if _, err := io.ReadAll(conns[0]); err != nil {
		t.Errorf("the oldest connection was not closed: %v", err)
	}
}
