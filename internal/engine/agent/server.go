package agent

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/provider"
)

// process is the agent's name within its server.
const process = "slave(1)"

// reply is an answer other than a stream. The bodies are a real agent's.
type reply struct {
	code int
	body string
}

var (
	accepted        = reply{code: http.StatusAccepted}
	stillRecovering = reply{http.StatusServiceUnavailable, "Agent has not finished recovery"}
	// streamed means that the answer was a stream, which has ended.
	streamed = reply{}
)

// server is the agent's HTTP side, for the executor and for a resource provider.
type server struct {
	opts      *Options
	core      *core
	events    *eventLog
	providers *providers
	outage    *outage
	listeners []net.Listener
	http      http.Server
	serving   sync.WaitGroup
}

// listen returns the TCP listener first, if there is one.
func listen(opts *Options) ([]net.Listener, error) {
	if opts.Checkpoint != "" {
		socket, err := ListenPrivately(opts.socketPath())
		return []net.Listener{socket}, err
	}
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	if opts.TLS != nil {
		tcp = tls.NewListener(tcp, opts.TLS)
	}
	if !opts.DomainSocket {
		return []net.Listener{tcp}, nil
	}
	socket, err := net.Listen("unix", opts.socketPath())
	if err != nil {
		return nil, errors.Join(err, tcp.Close())
	}
	return []net.Listener{tcp, socket}, nil
}

// ListenPrivately replaces a socket, in a folder that only this user can enter.
func ListenPrivately(path string) (net.Listener, error) {
	if longest := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > longest {
		return nil, fmt.Errorf("the socket's path %s is longer than the %d bytes that Linux allows", path, longest)
	}
	dir := filepath.Dir(path)
	if err := cmp.Or(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700), os.RemoveAll(path)); err != nil {
		return nil, err
	}
	return net.Listen("unix", path)
}

func (s *server) start() {
	s.http = http.Server{Handler: s, ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)}
	for _, l := range s.listeners {
		s.serving.Go(func() { _ = s.http.Serve(l) }) // it ends with close
	}
}

func (s *server) close() error {
	defer s.serving.Wait()
	return s.http.Close()
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	var answer reply
	switch path, phase := r.URL.Path, s.outage.phase.Load(); {
	case phase == down:
		// The port stays bound, or another test could take it meanwhile.
		panic(http.ErrAbortHandler)
	case path == "/version" && s.opts.Mesos13 != nil:
		answer = reply{http.StatusOK, `{"version":"1.3.2"}`}
	case path == "/version":
		answer = reply{http.StatusOK, `{"version":"1.12.0"}`}
	case path != "/api/v1" && path != "/api/v1/resource_provider" || s.opts.Mesos13 != nil:
		answer = s.serveExecutor(w, r, body)
	case phase == recovering:
		answer = stillRecovering
	case path == "/api/v1":
		answer = s.providers.describe(body, s.opts.Info)
	default:
		answer = s.serveProvider(w, r, body)
	}
	if answer != streamed {
		w.WriteHeader(answer.code)
		_, _ = io.WriteString(w, answer.body) // the caller may have hung up
	}
}

func (s *server) serveExecutor(w http.ResponseWriter, r *http.Request, body []byte) reply {
	call, answer := checkRequest(s.opts, r, body, s.outage.isUp())
	if answer != accepted {
		return answer
	}
	answer, stream := s.core.handle(call)
	if stream == nil {
		return answer
	}
	defer stream.close()
	w.Header().Set("Content-Type", "application/json")
	return writeStream(w, r, stream.next)
}

func (s *server) serveProvider(w http.ResponseWriter, r *http.Request, body []byte) reply {
	var call provider.Call
	if err := json.Unmarshal(body, &call); err != nil {
		return reply{http.StatusBadRequest, "Failed to parse body into JSON: " + err.Error()}
	} else if call.Type == provider.CallSubscribe && call.Subscribe != nil {
		return s.providers.stream(w, r, call.Subscribe.Info)
	}
	return s.providers.handle(call, r.Header.Get(streamHeader), func(update *OperationUpdate) {
		update.Status.AgentID = s.opts.Info.ID
		s.events.add(Event{Operation: update})
	})
}

// writeStream writes what next returns, each time that there is more. It ends when the
// client hangs up, or next returns no channel.
func writeStream[E any](w http.ResponseWriter, r *http.Request, next func() (events []E, more <-chan struct{})) reply {
	for events, more := next(); more != nil; events, more = next() {
		for _, event := range events {
			if record, err := json.Marshal(event); err != nil || mesos.WriteRecord(w, record) != nil {
				return streamed
			}
		}
		if http.NewResponseController(w).Flush() != nil {
			break
		}
		select {
		case <-more:
		case <-r.Context().Done():
			return streamed
		}
	}
	return streamed
}
