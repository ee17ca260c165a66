package scheduler

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/hotbay/hotbay/mesos/internal/ciphers"
)

const (
	// dialTimeout is short, since another master may be the live one.
	dialTimeout = 5 * time.Second
	// replyTimeout bounds a call, but not the life of a stream.
	replyTimeout = 30 * time.Second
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
	opts      Options
	scheme    string
	masters   masters
	transport *http.Transport
}

// NewClient checks the options, and connects to nothing yet.
func NewClient(opts Options) (*Client, error) {
	found, err := parseMasters(opts.Master)
	if err != nil {
		return nil, fmt.Errorf("invalid master address: %w", err)
	}
	if opts.Secret != "" && opts.Principal == "" {
		return nil, errors.New("a secret needs a principal")
	}
	c := &Client{opts: opts, scheme: "http", masters: found}
	if opts.TLS != nil || found.https {
		c.scheme = "https"
	}
	config := cmp.Or(opts.TLS.Clone(), new(tls.Config))
	if config.CipherSuites == nil {
		config.CipherSuites = ciphers.Suites()
	}
	c.transport = &http.Transport{
		DialContext:           (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:       config,
		TLSHandshakeTimeout:   dialTimeout,
		ResponseHeaderTimeout: replyTimeout,
		IdleConnTimeout:       time.Minute,
		DisableCompression:    true,
	}
	return c, nil
}

// Close drops idle connections. It leaves subscriptions open.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Refusal is an answer from Mesos other than the one that was hoped for.
type Refusal struct {
	StatusCode int
	Body       string
	// leader is where a master that does not lead has pointed.
	leader string
}

func (r *Refusal) Error() string {
	text := fmt.Sprintf("Mesos answered %d %s", r.StatusCode, http.StatusText(r.StatusCode))
	if r.StatusCode == http.StatusUnauthorized {
		return text + ": check the principal and its secret"
	} else if r.Body != "" {
		return text + ": " + r.Body
	}
	return text
}

// request is a GET if it has no body.
type request struct {
	host, path, stream string
	body               []byte
}

// do returns a response that the caller must close, or else an error.
func (c *Client) do(ctx context.Context, r request) (*http.Response, error) {
	method, target := http.MethodGet, url.URL{Scheme: c.scheme, Host: r.host, Path: r.path, RawPath: r.path}
	if r.body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json")
	if r.stream != "" {
		req.Header.Set(streamHeader, r.stream)
	}
	if c.opts.Secret != "" {
		req.SetBasicAuth(c.opts.Principal, c.opts.Secret)
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil || resp.StatusCode < http.StatusMultipleChoices {
		return resp, err
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 4096))
	refusal := &Refusal{StatusCode: resp.StatusCode, Body: string(bytes.TrimSpace(body))}
	if location, err := resp.Location(); err == nil && resp.StatusCode == http.StatusTemporaryRedirect {
		refusal.leader = location.Host
	}
	return nil, refusal
}

// fetch is do for a small answer in JSON.
func fetch[T any](ctx context.Context, c *Client, r request) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	resp, err := c.do(ctx, r)
	if err != nil {
		return answer, err
	}
	defer resp.Body.Close()
	err = json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&answer)
	return answer, err
}
