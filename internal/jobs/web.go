package jobs

import (
	"context"
	"encoding/json"
	"time"
)

// WebLink is the answer to POST /v1/web/links. It logs one browser in as the caller.
type WebLink struct {
	URL     string    `json:"url"`
	Expires time.Time `json:"expires"`
}

// WebLink returns a new link to the web page.
func (c *Client) WebLink(ctx context.Context) (link WebLink, _ error) {
	data, err := c.do(ctx, "/v1/web/links", []byte{})
	if err == nil {
		err = json.Unmarshal(data, &link)
	}
	return link, err
}

// WebLogout ends the caller's logins in every browser, and their unused links.
func (c *Client) WebLogout(ctx context.Context) error {
	_, err := c.do(ctx, "/v1/web/logout", []byte{})
	return err
}
