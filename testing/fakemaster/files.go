package fakemaster

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/hotbay/hotbay/mesos"
)

// serveFile is an agent's READ_FILE. As in Mesos, it follows links for as long
// as they stay among the sandboxes, and heeds no file's mode.
func (m *Master) serveFile(w http.ResponseWriter, r *http.Request) {
	var call struct {
		Type     string
		ReadFile struct {
			Path           string
			Offset, Length int64
		} `json:"read_file"`
	}
	m.mu.Lock()
	n := m.node(mesos.ID{Value: r.PathValue("id")})
	reachable := n != nil && !n.unreachable
	m.mu.Unlock()
	if !reachable {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	} else if err := json.NewDecoder(r.Body).Decode(&call); err != nil || call.Type != "READ_FILE" {
		http.Error(w, "The fake knows only READ_FILE", http.StatusBadRequest)
		return
	}
	name, _ := filepath.Rel(n.WorkDir, m.resolve(n, call.ReadFile.Path))
	file, err := os.OpenInRoot(n.WorkDir, name)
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

// resolve turns /frameworks/ID/executors/ID/runs/latest, which Mesos 1.3 lacks, into
// that executor's sandbox.
func (m *Master) resolve(n *node, path string) string {
	executor, file, virtual := strings.Cut(path, "/runs/latest/")
	if !virtual || m.opts.Mesos13 {
		return path
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if sandbox := n.sandboxes[executor]; sandbox != "" {
		return filepath.Join(sandbox, file)
	}
	return path
}
