package e2e

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/streams"
)

// TestAnotherFrameworkUsesStreams has only the spec and the library.
func TestAnotherFrameworkUsesStreams(t *testing.T) {
	a, dir := inBest(t).start(), t.TempDir()
	must(t, os.WriteFile(dir+"/greeting", []byte("hello "), 0o644))
	hub := streams.NewHub(streams.HubOptions{Files: func(name, task string, stream io.ReadWriteCloser) error {
		if name != "agent1" || task != "job" {
			return errors.New("no such files")
		}
		return streams.Put(stream, "", dir+"/greeting")
	}})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, stop := context.WithTimeout(context.Background(), patience)
	var serving sync.WaitGroup
	serving.Go(func() { _ = hub.Serve(ctx, listener) })
	defer serving.Wait()
	defer stop()
	open := func(kind api.StreamKind) io.ReadWriteCloser {
		stream, err := hub.Open(ctx, "agent1", api.StreamRequest{Task: "job", Kind: kind})
		must(t, err)
		return stream
	}

	endpoint := hub.Endpoint(listener.Addr().String(), "agent1")
	spec := api.Spec{Command: []string{"sh", "-c", "cat greeting - | tee result"}, Streams: &api.Streams{Endpoint: &endpoint, Stdin: true, Files: true}}
	a.run(specTask("job", spec))
	a.launch(specTask("stranger", spec))
	a.ends("stranger", mesos.TaskFailed, api.CauseHostFault, "cannot get the task's files: no such files")

	client, err := streams.SSH(open(api.StreamSSH))
	must(t, err)
	defer client.Close()
	session, err := client.NewSession()
	must(t, err)
	seen, err := session.Output("env; ls -lR .; cat /proc/$PPID/environ /proc/$PPID/cmdline")
	must(t, err)
	wantIn(t, string(seen), "MESOS_TASK_ID=job", "greeting")
	wantEqual(t, "whether the task sees the secret", strings.Contains(string(seen), endpoint.Secret), false)

	input := streams.NewInput()
	_, err = io.WriteString(input, "world")
	must(t, errors.Join(err, input.Close(), input.Send(open(api.StreamInput))))
	a.await("job", mesos.TaskFinished)

	printed, err := os.Create(filepath.Join(dir, "printed"))
	must(t, err)
	must(t, errors.Join(streams.Follow(open(api.StreamOutput), streams.Offsets{}, printed, printed), printed.Close()))
	got, err := streams.Get(open(api.StreamGet), dir, "res*")
	must(t, err)
	wantEqual(t, "the files that match", got, 1)
	wantEqual(t, "its output and its result", readFile(dir+"/printed")+"; "+readFile(dir+"/result"), "hello world; hello world")
}
