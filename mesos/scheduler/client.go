package scheduler

import (
	"crypto/tls"
	"fmt"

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
}

// Client reaches the masters and agents of one cluster. It never uses a proxy,
// and is safe for concurrent use.
type Client struct {
	principal string
	masters   masters
	http      *httpapi.Client
}

// NewClient checks the options, and connects to nothing yet.
func NewClient(opts Options) (*Client, error) {
	found, err := parseMasters(opts.Master)
	if err != nil {
		return nil, fmt.Errorf("invalid master address: %w", err)
	} else if found.https && opts.TLS == nil {
		opts.TLS = new(tls.Config)
	}
	client, err := httpapi.NewClient(opts.Principal, opts.Secret, opts.TLS)
	if err != nil {
		return nil, err
	}
	return &Client{opts.Principal, found, client}, nil
}

// Close drops idle connections. It leaves subscriptions open.
func (c *Client) Close() { c.http.Close() }

// Refusal is an answer from Mesos other than the one that was hoped for. It has
// that answer's StatusCode and Body.
type Refusal = httpapi.Refusal
