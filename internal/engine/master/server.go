package master

import (
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	heartbeat    = 15 * time.Second
	streamHeader = "Mesos-Stream-Id"
)

// server puts a master on HTTP: the master's scheduler API, and the agents' files.
type server struct {
	core *core
	opts *Options
}

func (s server) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /version", s.serveVersion)
	mux.HandleFunc("POST /api/v1/scheduler", s.authenticated(s.serveScheduler))
	mux.HandleFunc("POST /api/v1", s.authenticated(s.serveAgents))
	mux.HandleFunc("POST /agents/{id}/api/v1", s.authenticated(s.serveFile))
	return mux
}

func (s server) serveVersion(w http.ResponseWriter, _ *http.Request) {
	version := "1.12.0"
	if s.opts.Mesos13 != nil {
		version = "1.3.2"
	}
	fmt.Fprintf(w, `{"version":%q}`, version)
}

func (s server) authenticated(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		principal, given, _ := r.BasicAuth()
		if secret, known := s.opts.Secrets[principal]; len(s.opts.Secrets) > 0 && (!known || subtle.ConstantTimeCompare([]byte(given), []byte(secret)) != 1) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next(w, r)
	}
}

func (s server) serveScheduler(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	var call scheduler.Call
	var objection string
	if err := json.Unmarshal(body, &call); err != nil {
		objection = "Failed to parse body into JSON: " + err.Error()
	} else {
		objection = checkCall(s.opts, r, body, call)
	}
	events, code, objection := s.core.receive(call, r.Header.Get(streamHeader), objection)
	if events != nil {
		s.serveEvents(w, r, events)
		return
	}
	w.WriteHeader(code)
	_, _ = io.WriteString(w, objection) // the scheduler may have hung up
}

// serveEvents writes a subscription's events, until either side ends it.
func (s server) serveEvents(w http.ResponseWriter, r *http.Request, from *stream) {
	defer s.core.unsubscribe(from)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set(streamHeader, from.id)
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for {
		events, closed := from.drain()
		for _, event := range events {
			if record, err := json.Marshal(event); err != nil || mesos.WriteRecord(w, record) != nil {
				return
			}
		}
		if http.NewResponseController(w).Flush() != nil || closed {
			return
		}
		select {
		case <-from.news:
		case <-beat.C:
			from.send(scheduler.Event{Type: scheduler.EventHeartbeat})
		case <-r.Context().Done():
			return
		}
	}
}

// serveFile is an agent's READ_FILE. As in Mesos, it follows links for as long
// as they stay among the sandboxes, and heeds no file's mode.
func (s server) serveFile(w http.ResponseWriter, r *http.Request) {
	var call struct {
		Type     string
		ReadFile struct {
			Path           string
			Offset, Length int64
		} `json:"read_file"`
	}
	err := json.NewDecoder(r.Body).Decode(&call)
	workDir, path, reachable := s.core.locate(mesos.ID{Value: r.PathValue("id")}, call.ReadFile.Path)
	if !reachable {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	} else if err != nil || call.Type != "READ_FILE" {
		http.Error(w, "This agent knows only READ_FILE", http.StatusBadRequest)
		return
	}
	name, _ := filepath.Rel(workDir, path)
	file, err := openWithin(workDir, name)
	if err != nil {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	defer file.Close()
	var answer struct {
		Type     string `json:"type"`
		ReadFile struct {
			Data []byte `json:"data"`
		} `json:"read_file"`
	}
	answer.Type = call.Type
	if answer.ReadFile.Data, err = io.ReadAll(io.NewSectionReader(file, call.ReadFile.Offset, min(call.ReadFile.Length, 64<<10))); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_ = json.NewEncoder(w).Encode(answer) // the caller may have hung up
}

// openWithin does not wait for a pipe that a task has put there.
func openWithin(dir, name string) (*os.File, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
}
