package scheduler

import (
	"context"
	"encoding/json"
	"fmt"
	"path"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/internal/httpapi"
)

// ReadFile returns up to 64 KiB of a file in a sandbox, and nothing at its end.
// agent is the URL from an offer, and file the path as the agent sees it.
func (c *Client) ReadFile(ctx context.Context, agent mesos.URL, file string, offset int64) ([]byte, error) {
	type readFile struct {
		Path   string `json:"path"`
		Offset int64  `json:"offset"`
		Length int64  `json:"length"`
	}
	body, _ := json.Marshal(struct { // plain data always encodes
		Type     string   `json:"type"`
		ReadFile readFile `json:"read_file"`
	}{"READ_FILE", readFile{file, offset, 64 << 10}})

	// An offer's scheme is "http" even where the agent serves only TLS.
	host := hostPort(agent.Address)
	answer, err := httpapi.Fetch[struct {
		ReadFile struct{ Data []byte } `json:"read_file"`
	}](ctx, c.http, httpapi.Request{Host: host, Path: path.Join("/", agent.Path, "api/v1"), Body: body})
	if err != nil {
		return nil, fmt.Errorf("read a file on the agent at %s: %w", host, err)
	}
	return answer.ReadFile.Data, nil
}
