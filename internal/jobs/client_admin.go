package jobs

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
)

// Usage returns what jobs have held, those that still run included.
func (c *Client) Usage(ctx context.Context, query UsageQuery) (Usage, error) {
	return decode[Usage](c.do(ctx, "/v1/usage?"+query.Values().Encode(), nil))
}

// Backup writes a copy of the scheduler's queue.db to w.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	resp, err := c.send(ctx, http.MethodGet, "/v1/backup", nil, nil)
	if err != nil || resp.StatusCode != http.StatusOK {
		_, err = c.read(resp, err)
		return cmp.Or(err, fmt.Errorf("%s has sent no backup", c.address))
	}
	defer resp.Body.Close()
	_, err = io.Copy(w, resp.Body)
	return err
}

// IssueToken makes a token, in place of any that the user has under that name.
func (c *Client) IssueToken(ctx context.Context, user, name string) (Token, error) {
	return decode[Token](post(ctx, c.transport, "/v1/tokens", Token{User: user, Name: name}))
}

// RevokeToken fails if there is no such token.
func (c *Client) RevokeToken(ctx context.Context, user, name string) error {
	_, err := post(ctx, c.transport, "/v1/tokens/revoke", Token{User: user, Name: name})
	return err
}

// Tokens lists those that the scheduler has issued.
func (c *Client) Tokens(ctx context.Context) ([]Token, error) {
	list, err := decode[Tokens](c.do(ctx, "/v1/tokens", nil))
	return list.Tokens, err
}

// WebLink returns a new link to the web page.
func (c *Client) WebLink(ctx context.Context) (WebLink, error) {
	return decode[WebLink](c.do(ctx, "/v1/web/links", []byte{}))
}

// WebLogout ends the caller's logins in every browser, and their unused links.
func (c *Client) WebLogout(ctx context.Context) error {
	_, err := c.do(ctx, "/v1/web/logout", []byte{})
	return err
}
