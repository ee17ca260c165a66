package jobs

import "net/http"

// NewInProcessClient returns a client whose requests go to api, and not over a connection.
func NewInProcessClient(api http.RoundTripper) *Client {
	const scheme = "in-process"
	c := NewClient("this process", "")
	c.origin = scheme + "://hotbay"
	c.transport.RegisterProtocol(scheme, api)
	return c
}
