package scheduler

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"path"
	"sync/atomic"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/internal/httpapi"
)

// Options say how to reach Mesos. Only Master is required.
type Options struct {
	// Master is HOST:PORT, or several with commas between, or
	// zk://HOST:PORT,HOST:PORT/PATH. The port defaults to 5050, or to 2181.
	Master string
	// Principal and Secret are sent with each request, if Secret is set.
	Principal, Secret string
	// TLS, if set, is used with masters and agents. So are the host's usual
	// authorities if Master starts with https://.
	TLS *tls.Config
	// Socket, if set, is a Unix socket that leads to the master and to every agent.
	Socket string
}

// Client reaches the masters and agents of one cluster. It never uses a proxy,
// and is safe for concurrent use.
type Client struct {
	principal string
	masters   masters
	http      *httpapi.Client
	// leader is the HOST:PORT of the latest subscription, or nil.
	leader atomic.Pointer[string]
}

// NewClient checks the options, and connects to nothing yet.
func NewClient(opts Options) (*Client, error) {
	found, err := parseMasters(opts.Master)
	if err != nil {
		return nil, fmt.Errorf("invalid master address: %w", err)
	}
	client, err := httpapi.NewClient(opts.Principal, opts.Secret, found.https, opts.TLS)
	if err != nil {
		return nil, err
	}
	if opts.Socket != "" {
		client.UseSocket(opts.Socket)
	}
	return &Client{principal: opts.Principal, masters: found, http: client}, nil
}

// Close drops idle connections. It leaves subscriptions open.
func (c *Client) Close() { c.http.Close() }

// Refusal is an answer from Mesos other than the one that was hoped for. It has
// that answer's StatusCode and Body.
type Refusal = httpapi.Refusal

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
