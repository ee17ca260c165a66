package helper

import (
	"context"
	"crypto/ed25519"
	"io"
	"net"
	"strconv"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// maxChannels bounds the sessions and the forwarded connections of one client.
	maxChannels = 128
	dialTimeout = 10 * time.Second
)

// serveSSH asks for no password: the framework has let the client in already.
func serveSSH(client net.Conn) error {
	_, private, _ := ed25519.GenerateKey(nil) // the system's randomness does not fail
	key, _ := ssh.NewSignerFromKey(private)   // SSH has that type of key
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(key)
	_, channels, requests, err := ssh.NewServerConn(client, config)
	if err != nil {
		return err
	}
	go ssh.DiscardRequests(requests)

	var sessions sync.WaitGroup
	defer sessions.Wait()
	slots := make(chan struct{}, maxChannels)
	for incoming := range channels {
		serve := map[string]func(ssh.NewChannel){"session": serveSession, "direct-tcpip": serveForward}[incoming.ChannelType()]
		switch {
		case serve == nil:
			_ = incoming.Reject(ssh.UnknownChannelType, "a job has only sessions and local forwarding") // the client may be gone
		case len(slots) == maxChannels:
			_ = incoming.Reject(ssh.ResourceShortage, "the limit is "+strconv.Itoa(maxChannels)+" channels on one connection")
		default:
			slots <- struct{}{}
			sessions.Go(func() {
				serve(incoming)
				<-slots
			})
		}
	}
	return nil
}

// serveForward connects to a port as the task's own processes would.
func serveForward(incoming ssh.NewChannel) {
	var target struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}
	err := ssh.Unmarshal(incoming.ExtraData(), &target)
	var conn net.Conn
	if err == nil {
		conn, err = net.DialTimeout("tcp", net.JoinHostPort(target.Host, strconv.Itoa(int(target.Port))), dialTimeout)
	}
	if err != nil {
		_ = incoming.Reject(ssh.ConnectionFailed, err.Error()) // the client may be gone
		return
	}
	defer conn.Close()
	channel, requests, err := incoming.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	closed, noteClosed := context.WithCancel(context.Background())
	go func() {
		defer noteClosed()
		ssh.DiscardRequests(requests)
	}()
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		_, _ = io.Copy(conn, channel)
		_ = conn.(*net.TCPConn).CloseWrite()
		context.AfterFunc(closed, func() { _ = conn.Close() })
	})
	_, _ = io.Copy(channel, conn)
	_ = channel.CloseWrite()
}
