package jobs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hotbay/hotbay/api"
)

// DefaultSocket is where a scheduler listens unless it is told otherwise.
const DefaultSocket = "/run/hotbay/scheduler.sock"

// maxAnswer has room for a full history, and for the devices of any cluster.
const maxAnswer = 256 << 20

// ErrNoScheduler means that a request was not even sent.
var ErrNoScheduler = errors.New("cannot reach the scheduler")

// UnreachableError is [ErrNoScheduler] with the details.
type UnreachableError struct {
	Address string
	// Cause is not wrapped: a broken pipe here is not the one that ends a command quietly.
	Cause    error
	HasToken bool
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("%s at %s: %s", ErrNoScheduler, e.Address, e.Cause)
}

func (*UnreachableError) Unwrap() error { return ErrNoScheduler }

// Client talks to one scheduler. An answer from 400 up is a [*Refusal].
type Client struct {
	address, origin, token string
	transport              *http.Transport
	maxAnswer              int64
}

// NewClient takes the path of a socket, or a URL, which needs the token.
func NewClient(address, token string) *Client { return NewTLSClient(address, token, nil) }

// NewTLSClient is NewClient with the settings for an https:// URL, which may be nil.
func NewTLSClient(address, token string, secure *tls.Config) *Client {
	c := &Client{address: address, origin: strings.TrimSuffix(address, "/"), token: strings.TrimSpace(token), maxAnswer: maxAnswer}
	onTCP := strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://")
	if !onTCP {
		c.origin = "http://hotbay"
		c.token = ""
	}
	dialer := net.Dialer{Timeout: 10 * time.Second}
	c.transport = &http.Transport{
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
	return c
}

// Close drops idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Submit queues a job.
func (c *Client) Submit(ctx context.Context, request Request) (Job, error) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false) // it would make a script look six times its size
	if err := encoder.Encode(request); err != nil {
		return Job{}, &Refusal{http.StatusBadRequest, "invalid job: " + err.Error()}
	}
	return decode[Job](c.do(ctx, "/v1/jobs", body.Bytes()))
}

// Jobs lists, of one user or with "" of all, the jobs that have not ended and
// that many of the latest that have.
func (c *Client) Jobs(ctx context.Context, user string, ended int) ([]Job, error) {
	list, err := decode[List](c.do(ctx, "/v1/jobs?"+url.Values{"user": {user}, "ended": {strconv.Itoa(ended)}}.Encode(), nil))
	return list.Jobs, err
}

// Job returns a job.
func (c *Client) Job(ctx context.Context, id ID) (Job, error) {
	return decode[Job](c.do(ctx, fmt.Sprintf("/v1/jobs/%d", id), nil))
}

// Next returns the job as soon as it has changed, or else after a while.
func (c *Client) Next(ctx context.Context, job Job, wait time.Duration) (Job, error) {
	return decode[Job](c.do(ctx, fmt.Sprintf("/v1/jobs/%d?after=%d&wait=%dms", job.ID, job.Revision, wait.Milliseconds()), nil))
}

// Kill returns once the request has been stored. The job may end later.
func (c *Client) Kill(ctx context.Context, id ID, how KillRequest) (Job, error) {
	body, _ := json.Marshal(how) // plain data always encodes
	return decode[Job](c.do(ctx, fmt.Sprintf("/v1/jobs/%d/kill", id), body))
}

// Output returns the next part of what an attempt has written, or nothing at
// the end of it so far. Attempts count from 1.
func (c *Client) Output(ctx context.Context, id ID, attempt int, stream Stream, offset int64) ([]byte, error) {
	return c.do(ctx, fmt.Sprintf("/v1/jobs/%d/output?attempt=%d&stream=%s&offset=%d", id, attempt, stream, offset), nil)
}

// Cluster returns the agents and their devices.
func (c *Client) Cluster(ctx context.Context) (Cluster, error) {
	return decode[Cluster](c.do(ctx, "/v1/agents", nil))
}

// Heartbeat tells the scheduler that the job still has a client.
func (c *Client) Heartbeat(ctx context.Context, id ID) error {
	_, err := c.do(ctx, fmt.Sprintf("/v1/jobs/%d/heartbeat", id), []byte{})
	return err
}

// StreamProtocol is what a request for a stream upgrades its connection to.
const StreamProtocol = "hotbay-stream"

// Open returns a stream to an attempt, or with 0 to the latest, for package streams.
// ctx bounds only the request.
func (c *Client) Open(ctx context.Context, id ID, attempt int, kind api.StreamKind) (io.ReadWriteCloser, error) {
	header := http.Header{"Connection": {"Upgrade"}, "Upgrade": {StreamProtocol}}
	resp, err := c.send(ctx, http.MethodPost, fmt.Sprintf("/v1/jobs/%d/streams/%s?attempt=%d", id, kind, attempt), header, nil)
	if err != nil {
		return nil, err
	} else if stream, upgraded := resp.Body.(io.ReadWriteCloser); upgraded && resp.StatusCode == http.StatusSwitchingProtocols {
		return stream, nil
	}
	_, err = c.read(resp, nil)
	return nil, cmp.Or[error](err, &Refusal{http.StatusUpgradeRequired, c.address + " has not upgraded the connection"})
}

// do is a GET if there is no body.
func (c *Client) do(ctx context.Context, path string, body []byte) ([]byte, error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	return c.read(c.send(ctx, method, path, nil, bytes.NewReader(body)))
}

func (c *Client) send(ctx context.Context, method, path string, header http.Header, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.origin+path, body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoScheduler, err)
	}
	maps.Copy(req.Header, header)
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	var sent atomic.Bool
	trace := &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}
	resp, err := c.transport.RoundTrip(req.WithContext(httptrace.WithClientTrace(ctx, trace)))
	if err != nil && !sent.Load() {
		return nil, &UnreachableError{Address: c.address, Cause: err, HasToken: c.token != ""}
	} else if err != nil {
		// Not wrapped: a broken pipe here is not the one that ends a command quietly.
		return nil, fmt.Errorf("no answer from the scheduler at %s: %s", c.address, err.Error())
	}
	return resp, nil
}

// read returns an answer's body, or its refusal.
func (c *Client) read(resp *http.Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, c.maxAnswer+1))
	if int64(len(data)) > c.maxAnswer {
		return nil, fmt.Errorf("the answer from %s is too large: the limit is %d MiB", c.address, c.maxAnswer>>20)
	} else if resp.StatusCode < http.StatusMultipleChoices {
		return data, err
	}
	refusal := &Refusal{Status: resp.StatusCode}
	_ = json.Unmarshal(data, refusal) // a proxy may have answered
	refusal.Message = cmp.Or(refusal.Message, c.address+" answered "+resp.Status)
	return nil, refusal
}

func decode[Document any](data []byte, err error) (answer Document, _ error) {
	if err == nil {
		err = json.Unmarshal(data, &answer)
	}
	return answer, err
}
