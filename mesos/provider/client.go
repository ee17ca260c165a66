package provider

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/internal/httpapi"
)

const endpoint = "/api/v1/resource_provider"

// Options say how to reach an agent. Only Agent is required.
type Options struct {
	// Agent is HOST:PORT, and may start with https://. The port defaults to 5051.
	Agent string
	// Principal and Secret are sent with each request, if Secret is set.
	Principal, Secret string
	// TLS, if set, is used with the agent. So are the host's usual authorities if
	// Agent starts with https://.
	TLS *tls.Config `json:"-"`
}

// Refusal is an answer from Mesos other than the one that was hoped for. It has
// that answer's StatusCode and Body.
type Refusal = httpapi.Refusal

// Client reaches one agent. It is safe for concurrent use.
type Client struct {
	host string
	http *httpapi.Client
}

// NewClient checks the options, and connects to nothing yet.
func NewClient(opts Options) (*Client, error) {
	host, https, err := httpapi.ParseAddress(opts.Agent, "5051")
	if err != nil {
		return nil, fmt.Errorf("invalid agent address: %w", err)
	}
	client, err := httpapi.NewClient(opts.Principal, opts.Secret, https, opts.TLS)
	if err != nil {
		return nil, err
	}
	return &Client{host, client}, nil
}

// Close drops idle connections. It leaves a subscription open.
func (c *Client) Close() { c.http.Close() }

// Subscribed reports whether the agent has a stream of that provider's.
//
// The agent's list of providers would not do, since it is also empty for a
// caller who may not see it. So this makes a call for a stream that never was,
// which the agent refuses in other words if the provider has none.
func (c *Client) Subscribed(ctx context.Context, id mesos.ID) (bool, error) {
	err := c.send(ctx, "none", Call{Type: CallPublished, ProviderID: id, Published: &Published{mesos.UUID{Value: mesos.NewUUID()}, PublishedOK}})
	switch refusal, _ := errors.AsType[*Refusal](err); {
	case refusal != nil && strings.Contains(refusal.Body, "is not subscribed"):
		return false, nil
	case refusal != nil && strings.Contains(refusal.Body, "stream ID"), err == nil:
		return true, nil
	default:
		return true, err
	}
}

func (c *Client) send(ctx context.Context, stream string, call Call) error {
	return c.http.Send(ctx, httpapi.Request{Host: c.host, Path: endpoint, Stream: stream}, string(call.Type), call)
}

// Subscription is one stream. One goroutine may call Next while others call Send.
type Subscription struct {
	client   *Client
	streamID string
	body     io.Closer
	records  *mesos.RecordReader
}

// Subscribe opens a stream, which lasts until it is closed or ctx ends.
func (c *Client) Subscribe(ctx context.Context, info Info) (*Subscription, error) {
	body, _ := json.Marshal(Call{Type: CallSubscribe, Subscribe: &Subscribe{info}}) // plain data always encodes
	resp, err := c.http.Do(ctx, httpapi.Request{Host: c.host, Path: endpoint, Body: body})
	if err != nil {
		return nil, fmt.Errorf("subscribe at %s: %w", c.host, err)
	}
	return &Subscription{c, resp.Header.Get(httpapi.StreamHeader), resp.Body, mesos.NewRecordReader(resp.Body, mesos.MaxFrameSize)}, nil
}

// Next waits for an event. Any error ends the subscription.
func (s *Subscription) Next() (event Event, err error) {
	record, err := s.records.Next()
	if errors.Is(err, io.EOF) {
		err = errors.New("the agent has closed the stream")
	} else if err == nil {
		err = json.Unmarshal(record, &event)
	}
	if err != nil {
		return Event{}, fmt.Errorf("read from %s: %w", s.client.host, err)
	}
	return event, nil
}

// Send makes any call but SUBSCRIBE.
func (s *Subscription) Send(ctx context.Context, call Call) error {
	return s.client.send(ctx, s.streamID, call)
}

// Close ends the subscription, which withdraws the provider's resources.
func (s *Subscription) Close() { _ = s.body.Close() } // nothing was written to it
