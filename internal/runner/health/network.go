package health

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"slices"
)

// TCP returns a probe that connects to an address.
func TCP(address string) Probe {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// HTTP returns a probe that gets a page from loopback. With no statuses, any from 200
// to 399 passes. It follows no redirect, which would let a task send root elsewhere.
func HTTP(target string, statuses []int) Probe {
	// No certificate names a loopback address, so Mesos verifies none either.
	transport := &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	return func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
		if err != nil {
			return err
		}
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		code := resp.StatusCode
		if slices.Contains(statuses, code) || len(statuses) == 0 && 200 <= code && code < 400 {
			return nil
		}
		return fmt.Errorf("GET %s gave status %d", target, code)
	}
}
