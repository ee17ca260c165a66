package provider

import (
	"context"
	"fmt"

	"github.com/hotbay/hotbay/mesos/internal/httpapi"
)

// Version asks for the agent's release, such as "1.11.0". It works with any.
func (c *Client) Version(ctx context.Context) (string, error) {
	version, err := c.http.Version(ctx, c.host)
	if err != nil {
		err = fmt.Errorf("the agent at %s: %w", c.host, err)
	}
	return version, err
}

// Flags asks for the agent's flags, defaults included, by their names less the dashes.
func (c *Client) Flags(ctx context.Context) (map[string]string, error) {
	answer, err := httpapi.Fetch[struct{ Flags map[string]string }](ctx, c.http, httpapi.Request{Host: c.host, Path: "/flags"})
	if err != nil {
		err = fmt.Errorf("the agent at %s: ask for its flags: %w", c.host, err)
	}
	return answer.Flags, err
}
