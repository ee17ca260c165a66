package jobcmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/streams"
)

func forwardFlag(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArray("forward", nil, "pass a port on this host's loopback to one of the job's, as `LOCAL:REMOTE` or one PORT; LOCAL 0 takes any; may be repeated")
}

// forwarder has, for each local listener, the job's port.
type forwarder map[net.Listener]uint64

// listenForForwards fails for a port that is taken, before any job is queued.
func listenForForwards(cmd *cobra.Command, forwards []string) (forwarder, error) {
	f := forwarder{}
	for _, text := range forwards {
		if err := f.listen(cmd, text); err != nil {
			f.close()
			return nil, fmt.Errorf("--forward: %w", err)
		}
	}
	return f, nil
}

func (f forwarder) listen(cmd *cobra.Command, text string) error {
	first, second, both := strings.Cut(text, ":")
	if !both {
		second = first
	}
	local, badLocal := strconv.ParseUint(first, 10, 16)
	remote, badRemote := strconv.ParseUint(second, 10, 16)
	if cmp.Or(badLocal, badRemote) != nil || remote == 0 {
		return fmt.Errorf("%.40q is not two ports such as 8080:8888", text)
	}
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", local))
	if err != nil {
		return err
	} else if local == 0 {
		cmdutil.Remark(cmd, fmt.Sprintf("%s leads to the job's port %d", listener.Addr(), remote))
	}
	f[listener] = remote
	return nil
}

func (f forwarder) close() {
	for listener := range f {
		_ = listener.Close() // it has nothing to flush
	}
}

// serve starts to pass connections on, until the forwarder is closed.
func (f forwarder) serve(ctx context.Context, l link) {
	t := &tunnel{link: l}
	for listener, port := range f {
		go func() {
			for {
				local, err := listener.Accept()
				if err != nil {
					return
				}
				go t.forward(ctx, local.(*net.TCPConn), port)
			}
		}()
	}
}

// tunnel is an SSH connection to a job, which is made when it is needed.
type tunnel struct {
	link

	mu sync.Mutex
	// ssh is nil before the first, and after a loss.
	ssh *ssh.Client
}

func (t *tunnel) connect(ctx context.Context) (*ssh.Client, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ssh != nil {
		return t.ssh, nil
	}
	client, err := t.enter(ctx)
	if err != nil {
		return nil, err
	}
	t.ssh = client
	go func() {
		_ = client.Wait() // it is lost either way
		t.mu.Lock()
		defer t.mu.Unlock()
		t.ssh = nil
	}()
	return client, nil
}

func (t *tunnel) forward(ctx context.Context, local *net.TCPConn, port uint64) {
	defer local.Close()
	client, err := t.connect(ctx)
	var remote net.Conn
	if err == nil {
		remote, err = client.DialContext(ctx, "tcp", fmt.Sprintf("localhost:%d", port))
	}
	if err != nil {
		if ctx.Err() == nil {
			cmdutil.Remark(t.cmd, fmt.Sprintf("cannot reach the job's port %d: %v", port, err))
		}
		return
	}
	defer remote.Close()
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		if _, err := io.Copy(remote, local); err != nil {
			_ = remote.Close()
		}
		_ = remote.(interface{ CloseWrite() error }).CloseWrite() // it may be closed
	})
	if _, err := io.Copy(local, remote); err != nil {
		_ = remote.Close()
	}
	_ = local.CloseWrite()
}

// enter connects to the SSH server inside the job, for as long as ctx lasts.
func (l link) enter(ctx context.Context) (*ssh.Client, error) {
	stream, err := l.open(ctx, api.StreamSSH)
	if err != nil {
		return nil, err
	}
	return streams.SSH(stream)
}
