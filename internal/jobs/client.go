package jobs

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"time"
)

// DefaultSocket is where a scheduler listens unless it is told otherwise.
const DefaultSocket = "/run/hotbay/scheduler.sock"

// Client talks to one scheduler. An answer from 400 up is a [*Refusal].
type Client struct{ *transport }

// NewClient takes the path of a socket, or a URL, which needs the token.
func NewClient(address, token string) *Client { return NewTLSClient(address, token, nil) }

// NewTLSClient is NewClient with the settings for an https:// URL, which may be nil.
func NewTLSClient(address, token string, secure *tls.Config) *Client {
	t := &transport{address: address, origin: strings.TrimSuffix(address, "/"), token: strings.TrimSpace(token), maxAnswer: maxAnswer}
	onTCP := strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://")
	if !onTCP {
		t.origin = "http://hotbay"
		t.token = ""
	}
	dialer := net.Dialer{Timeout: 10 * time.Second}
	t.http = &http.Transport{
		TLSClientConfig:       secure,
		TLSHandshakeTimeout:   time.Minute,
		ResponseHeaderTimeout: time.Minute,
		DialContext: func(ctx context.Context, network, host string) (net.Conn, error) {
			if !onTCP {
				network, host = "unix", address
			}
			return dialer.DialContext(ctx, network, host)
		},
	}
	return &Client{t}
}

// Close drops idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// NewInProcessClient returns a client whose requests go to api, and not over a connection.
func NewInProcessClient(api http.RoundTripper) *Client {
	const scheme = "in-process"
	c := NewClient("this process", "")
	c.origin = scheme + "://hotbay"
	c.http.RegisterProtocol(scheme, api)
	return c
}
