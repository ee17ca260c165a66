// Package httpapi is what the clients of Mesos' HTTP APIs have in common.
package httpapi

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
)

const (
	// StreamHeader names a subscription, in its answer and in each later call.
	StreamHeader = "Mesos-Stream-Id"
	// ReplyTimeout bounds a call, but not the life of a stream.
	ReplyTimeout = 30 * time.Second
	// dialTimeout is short, since another master may be the live one.
	dialTimeout = 5 * time.Second
	// idleConnections are enough for the calls that a scheduler makes at once.
	idleConnections = 16
	// MaxMessageSize has room for the offers of a large cluster, which come as one event.
	MaxMessageSize = 64 << 20
)

// Client never uses a proxy, and follows no redirect.
type Client struct {
	principal, secret string
	scheme            string
	transport         *http.Transport
}

// NewClient speaks plain HTTP unless https or secure is set.
func NewClient(principal, secret string, https bool, secure *tls.Config) (*Client, error) {
	if secret != "" && principal == "" {
		return nil, errors.New("a secret needs a principal")
	}
	c := &Client{principal: principal, secret: secret, scheme: "http"}
	if https || secure != nil {
		c.scheme = "https"
	}
	config := cmp.Or(secure.Clone(), new(tls.Config))
	if config.CipherSuites == nil {
		config.CipherSuites = CipherSuites()
	}
	c.transport = &http.Transport{
		DialContext:           (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:       config,
		TLSHandshakeTimeout:   dialTimeout,
		ResponseHeaderTimeout: ReplyTimeout,
		MaxIdleConnsPerHost:   idleConnections,
		IdleConnTimeout:       time.Minute,
		DisableCompression:    true,
	}
	return c, nil
}

// UseSocket sends every request to that Unix socket, whatever its host. Call it before any request.
func (c *Client) UseSocket(path string) {
	c.transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}
}

// CipherSuites adds, last in preference, the only two of Mesos' default ciphers
// that Go has. Go offers them only when told to.
func CipherSuites() []uint16 {
	var ids []uint16
	for _, suite := range tls.CipherSuites() {
		ids = append(ids, suite.ID)
	}
	return append(ids, tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA)
}

// Close drops idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Refusal is an answer from Mesos other than the one that was hoped for.
type Refusal struct {
	StatusCode int
	Body       string
	leader     string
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

// Redirect is where a master that does not lead has pointed, or "".
func Redirect(err error) string {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.leader
	}
	return ""
}

// Request is a GET if it has no body.
type Request struct {
	Host, Path, Stream string
	Body               []byte
}

// Do returns a response that the caller must close, or else an error.
func (c *Client) Do(ctx context.Context, r Request) (*http.Response, error) {
	target := url.URL{Scheme: c.scheme, Host: r.Host, Path: r.Path, RawPath: r.Path}
	method := http.MethodGet
	if r.Body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json")
	if r.Stream != "" {
		req.Header.Set(StreamHeader, r.Stream)
	}
	if c.secret != "" {
		req.SetBasicAuth(c.principal, c.secret)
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

// Send posts a call of that type, whose answer has no body.
func (c *Client) Send(ctx context.Context, r Request, callType string, call any) (err error) {
	if r.Body, err = json.Marshal(call); err != nil {
		return fmt.Errorf("encode %s: %w", callType, err)
	}
	resp, err := c.Do(ctx, r)
	if err != nil {
		return fmt.Errorf("send %s to %s: %w", callType, r.Host, err)
	}
	return resp.Body.Close()
}

// Fetch is Do for an answer in JSON.
func Fetch[T any](ctx context.Context, c *Client, r Request) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, ReplyTimeout)
	defer cancel()
	resp, err := c.Do(ctx, r)
	if err != nil {
		return answer, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, MaxMessageSize+1))
	if len(body) > MaxMessageSize {
		return answer, fmt.Errorf("the answer is too large: the limit is %d MiB", MaxMessageSize>>20)
	} else if err == nil {
		err = json.Unmarshal(QuoteNonFinite(body), &answer)
	}
	return answer, err
}
