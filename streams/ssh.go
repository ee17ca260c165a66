package streams

import (
	"encoding/json"
	"io"
	"net"

	"golang.org/x/crypto/ssh"

	"github.com/hotbay/hotbay/internal/streamproto"
)

// SSH returns a client of the server inside a task. That has sessions, terminals, sftp and
// forwarding to ports. Closing the client closes the stream.
func SSH(stream io.ReadWriteCloser) (*ssh.Client, error) {
	// The key would prove nothing: the stream leads to this task, and to nobody else.
	config := &ssh.ClientConfig{HostKeyCallback: ssh.InsecureIgnoreHostKey()}
	conn, channels, requests, err := ssh.NewClientConn(streamConn{stream: stream}, "task", config)
	if err != nil {
		return nil, ErrBroken
	}
	return ssh.NewClient(conn, channels, requests), nil
}

// Start starts a command in a session from [SSH]. Unlike [ssh.Session.Start], it passes
// the words as they are, and needs no shell in the task. With no words it starts a shell.
func Start(session *ssh.Session, argv ...string) error {
	payload, _ := json.Marshal(argv) // plain data always encodes
	if _, err := session.SendRequest(streamproto.ArgvRequest, true, payload); err != nil {
		return err
	}
	return session.Shell()
}

// streamConn has the methods of a connection that package ssh calls.
type streamConn struct {
	net.Conn
	stream io.ReadWriteCloser
}

func (c streamConn) Read(p []byte) (int, error)  { return c.stream.Read(p) }
func (c streamConn) Write(p []byte) (int, error) { return c.stream.Write(p) }
func (c streamConn) Close() error                { return c.stream.Close() }
func (streamConn) LocalAddr() net.Addr           { return new(net.TCPAddr) }
func (streamConn) RemoteAddr() net.Addr          { return new(net.TCPAddr) }
