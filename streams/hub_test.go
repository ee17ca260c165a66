package streams

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/archive"
	"github.com/hotbay/hotbay/internal/streamproto"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, opts HubOptions) (hub *Hub, address string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	hub = NewHub(opts)
	served := make(chan error)
	go func() { served <- hub.Serve(t.Context(), listener) }()
	t.Cleanup(func() { must(t, <-served) })
	return hub, listener.Addr().String()
}

func dial(address, secret string) (*ssh.Client, error) {
	return ssh.Dial("tcp", address, &ssh.ClientConfig{Auth: []ssh.AuthMethod{ssh.Password(secret)}, HostKeyCallback: ssh.InsecureIgnoreHostKey()})
}

// executor connects, and passes each stream to serve.
func executor(t *testing.T, hub *Hub, address string, serve func(ssh.NewChannel)) {
	t.Helper()
	tcp, err := net.Dial("tcp", address)
	must(t, err)
	config := &ssh.ClientConfig{Auth: []ssh.AuthMethod{ssh.Password(hub.Endpoint(address, "a").Secret)}, HostKeyCallback: ssh.InsecureIgnoreHostKey()}
	_, channels, _, err := ssh.NewClientConn(tcp, address, config)
	must(t, err)
	go func() {
		for channel := range channels {
			go serve(channel)
		}
	}()
}

func accepting(serve func(*streamproto.Channel)) func(ssh.NewChannel) {
	return func(incoming ssh.NewChannel) {
		if channel, requests, err := incoming.Accept(); err == nil {
			stream := streamproto.NewChannel(channel, requests)
			defer stream.Close()
			serve(stream)
		}
	}
}

func TestASecretIsGoodOnlyForItsNameAndItsHub(t *testing.T) {
	hub, address := serve(t, HubOptions{})
	own := hub.Endpoint(address, "a").Secret
	for secret, good := range map[string]bool{own: true, "": false, ":a": false, own + "b": false, NewHub(HubOptions{}).Endpoint(address, "a").Secret: false} {
		if _, err := dial(address, secret); (err == nil) != good {
			t.Errorf("the secret %q gives %v", secret, err)
		}
	}
}

func TestOpenInvitesUntilAnExecutorHasTheTask(t *testing.T) {
	invited := make(chan string, 100)
	hub, address := serve(t, HubOptions{Invite: func(name string) { invited <- name }})
	executor(t, hub, address, func(c ssh.NewChannel) { _ = c.Reject(streamproto.UnknownTask, "") })
	opened := make(chan error)
	go func() {
		_, err := hub.Open(t.Context(), "a", api.StreamRequest{})
		opened <- err
	}()
	if name := <-invited; name != "a" {
		t.Errorf("%s is invited", name)
	}
	executor(t, hub, address, func(c ssh.NewChannel) { _ = c.Reject(streamproto.TooMany, "full") })
	if refusal, _ := errors.AsType[*Refusal](<-opened); refusal == nil || *refusal != (Refusal{"full", true}) {
		t.Errorf("got %v", refusal)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := hub.Open(ctx, "b", api.StreamRequest{}); !errors.Is(err, ErrNotConnected) {
		t.Errorf("got %v", err)
	}
}

func TestAWriterStaysCloseBehindItsReader(t *testing.T) {
	for size, most := range map[int]int64{1: 1024, 4096: 256 << 10} {
		hub, address := serve(t, HubOptions{})
		var written atomic.Int64
		executor(t, hub, address, accepting(func(stream *streamproto.Channel) {
			for range 3000 {
				n, _ := stream.Write(make([]byte, size))
				written.Add(int64(n))
			}
		}))
		stream, err := hub.Open(t.Context(), "a", api.StreamRequest{})
		must(t, err)
		var read int64
		for err == nil {
			if ahead := written.Load() - read; ahead > most {
				t.Fatalf("a writer of %d at a time is %d bytes ahead", size, ahead)
			}
			var n int
			n, err = stream.Read(make([]byte, size))
			read += int64(n)
		}
		if read != 3000*int64(size) {
			t.Errorf("%d bytes have come, and then %v", read, err)
		}
	}
}

func TestLittleCanPileUpInAnExecutorThatDoesNotRead(t *testing.T) {
	hub, address := serve(t, HubOptions{})
	// It takes what comes, but never says that it has read a batch.
	sent := make(chan int64)
	executor(t, hub, address, func(incoming ssh.NewChannel) {
		channel, requests, _ := incoming.Accept()
		go func() {
			<-requests
			<-requests
			_ = channel.Close()
		}()
		n, _ := io.Copy(io.Discard, channel)
		sent <- n
	})
	for _, kind := range []api.StreamKind{api.StreamOutput, api.StreamInput} {
		stream, err := hub.Open(t.Context(), "a", api.StreamRequest{Kind: kind})
		must(t, err)
		_, err = stream.Write(make([]byte, 1<<20))
		if n := <-sent; err == nil || n != 16<<10 {
			t.Errorf("%d bytes of %s were sent, and then %v", n, kind, err)
		}
	}
}

func TestIdleStrangersKeepNoExecutorOut(t *testing.T) {
	hub, address := serve(t, HubOptions{})
	for range maxHandshakes {
		conn, err := net.Dial("tcp", address)
		must(t, err)
		defer conn.Close()
	}
	_, err := dial(address, hub.Endpoint(address, "a").Secret)
	must(t, err)
}

func TestGetTakesOnlyWhatItAskedForAndKnowsPartFromWhole(t *testing.T) {
	for mention, names := range map[string][]string{"not asked for": {"logs/a", ".bashrc"}, ErrBroken.Error(): {"logs/a"}} {
		hub, address := serve(t, HubOptions{})
		executor(t, hub, address, accepting(func(stream *streamproto.Channel) {
			_ = streamproto.ReadBody(stream, func(io.Reader) error { return nil })
			_ = streamproto.Send(stream, archive.Total{})
			var data strings.Builder
			w := tar.NewWriter(&data)
			for _, name := range names {
				_ = w.WriteHeader(&tar.Header{Name: name})
			}
			_ = w.Close()
			_ = streamproto.Write(stream, streamproto.Data, []byte(data.String())) // and no End
		}))
		stream, err := hub.Open(t.Context(), "a", api.StreamRequest{})
		must(t, err)
		dir := t.TempDir()
		_, err = Get(stream, dir, "logs/*")
		if left, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), mention) || len(left) != 1 {
			t.Errorf("got %v and %v, want %q", left, err, mention)
		}
	}
}
