package mesos

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"time"
)

// replyTimeout bounds each step of a call, but not the life of a stream.
const replyTimeout = 30 * time.Second

// Client makes an executor's calls. It is safe for concurrent use.
type Client struct {
	env       Environment
	url       string
	transport *http.Transport
}

// NewClient returns a client for the agent that env describes. It never uses a
// proxy and follows no redirect, so the token goes to the agent alone.
func NewClient(env Environment) *Client {
	origin, network, address := "http://"+env.Endpoint, "tcp", env.Endpoint
	if env.DomainSocket != "" {
		origin, network, address = "http://agent", "unix", env.DomainSocket
	} else if env.TLS != nil {
		origin = "https://" + env.Endpoint
	}
	dialer := net.Dialer{Timeout: replyTimeout}
	return &Client{
		env: env,
		url: origin + path.Join("/", env.process, "api/v1/executor"),
		transport: &http.Transport{
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return dialer.DialContext(ctx, network, address)
			},
			TLSClientConfig:       env.TLS,
			TLSHandshakeTimeout:   replyTimeout,
			ResponseHeaderTimeout: replyTimeout,
			DisableCompression:    true,
		},
	}
}

// CallError is the agent's refusal of a call.
type CallError struct {
	Call       CallType
	StatusCode int
	Body       string
}

func (e *CallError) Error() string {
	return fmt.Sprintf("the agent answered %s with %d %s: %s", e.Call, e.StatusCode, http.StatusText(e.StatusCode), e.Body)
}

// Subscribe opens the event stream, which lasts until it is closed or ctx ends.
func (c *Client) Subscribe(ctx context.Context, missed Subscribe) (*Stream, error) {
	body, err := c.post(ctx, Call{Type: CallSubscribe, Subscribe: &missed}, http.StatusOK)
	if err != nil {
		return nil, err
	}
	return &Stream{body, NewRecordReader(body, MaxFrameSize)}, nil
}

// Send makes any call but SUBSCRIBE, and fills in its ids. A refusal is a
// [*CallError].
func (c *Client) Send(ctx context.Context, call Call) error {
	body, err := c.post(ctx, call, http.StatusAccepted)
	if err != nil {
		return err
	}
	return body.Close()
}

// Close drops idle connections. It leaves streams open.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

func (c *Client) post(ctx context.Context, call Call, want int) (io.ReadCloser, error) {
	call.FrameworkID, call.ExecutorID = ID{c.env.FrameworkID}, ID{c.env.ExecutorID}
	data, err := json.Marshal(call)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", call.Type, err)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json")
	if c.env.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.env.Token)
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("send %s to %s: %w", call.Type, c.url, err)
	}
	if resp.StatusCode != want {
		defer resp.Body.Close()
		body, _ := io.ReadAll(io.LimitReader(resp.Body, 4096))
		return nil, &CallError{call.Type, resp.StatusCode, string(bytes.TrimSpace(body))}
	}
	return resp.Body, nil
}
