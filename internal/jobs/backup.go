package jobs

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
)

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
