package jobs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/hotbay/hotbay/api"
)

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

// Job returns a job.
func (c *Client) Job(ctx context.Context, id ID) (Job, error) {
	return decode[Job](c.do(ctx, fmt.Sprintf("/v1/jobs/%d", id), nil))
}

// Next returns the job as soon as it has changed, or else after a while.
func (c *Client) Next(ctx context.Context, job Job, wait time.Duration) (Job, error) {
	return decode[Job](c.do(ctx, fmt.Sprintf("/v1/jobs/%d?after=%d&wait=%dms", job.ID, job.Revision, wait.Milliseconds()), nil))
}

// Jobs lists, of one user or with "" of all, the jobs that have not ended and
// that many of the latest that have.
func (c *Client) Jobs(ctx context.Context, user string, ended int) ([]Job, error) {
	list, err := decode[List](c.do(ctx, "/v1/jobs?"+url.Values{"user": {user}, "ended": {strconv.Itoa(ended)}}.Encode(), nil))
	return list.Jobs, err
}

// Page returns the jobs that a query asks for. A scheduler that is too old for pages sends all at once.
func (c *Client) Page(ctx context.Context, q Query) (List, error) {
	list, err := decode[List](c.do(ctx, "/v1/jobs?"+q.Values().Encode(), nil))
	if err != nil || list.Totals != nil {
		return list, err
	}
	list.Jobs = slices.DeleteFunc(list.Jobs, func(job Job) bool { return !q.Matches(&job) })
	return list, nil
}

// All yields the jobs that a query asks for, and fetches them a page at a time.
func (c *Client) All(ctx context.Context, q Query) iter.Seq2[Job, error] {
	const pageSize = 500
	if q.Limit == 0 {
		q.Limit = pageSize
	}
	return func(yield func(Job, error) bool) {
		for more := true; more; more = q.From != 0 {
			page, err := c.Page(ctx, q)
			if err != nil {
				yield(Job{}, err)
				return
			}
			for _, job := range page.Jobs {
				if !yield(job, nil) {
					return
				}
			}
			q.From = page.Next
		}
	}
}

// Kill returns once the request has been stored. The job may end later.
func (c *Client) Kill(ctx context.Context, id ID, how KillRequest) (Job, error) {
	return decode[Job](post(ctx, c.transport, fmt.Sprintf("/v1/jobs/%d/kill", id), how))
}

// KillAll kills the jobs that match, and returns once that has been stored.
func (c *Client) KillAll(ctx context.Context, filter Filter) (Killings, error) {
	return decode[Killings](post(ctx, c.transport, "/v1/jobs/kill", filter))
}

// Extend makes a lease longer.
func (c *Client) Extend(ctx context.Context, id ID, by time.Duration) (Job, error) {
	return decode[Job](post(ctx, c.transport, fmt.Sprintf("/v1/jobs/%d/extend", id), Extension{api.Duration(by)}))
}

// Heartbeat tells the scheduler that the job still has a client.
func (c *Client) Heartbeat(ctx context.Context, id ID) error {
	_, err := c.do(ctx, fmt.Sprintf("/v1/jobs/%d/heartbeat", id), []byte{})
	return err
}

// Output returns the next part of what an attempt has written, or nothing at
// the end of it so far. Attempts count from 1.
func (c *Client) Output(ctx context.Context, id ID, attempt int, stream Stream, offset int64) ([]byte, error) {
	return c.do(ctx, fmt.Sprintf("/v1/jobs/%d/output?attempt=%d&stream=%s&offset=%d", id, attempt, stream, offset), nil)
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
