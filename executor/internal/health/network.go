package health

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/mesos"
)

// TCP returns a probe that connects to a port on loopback.
func TCP(check *mesos.TCPCheckInfo) (Probe, error) {
	if check == nil {
		return nil, errors.New("tcp: missing")
	}
	address, err := loopback(check.Protocol, check.Port)
	if err != nil {
		return nil, fmt.Errorf("tcp.%w", err)
	}
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}, nil
}

// HTTP returns a probe that gets a page from a port on loopback. It follows no
// redirect, which would let a task send the executor elsewhere.
func HTTP(check *mesos.HTTPCheckInfo) (Probe, error) {
	if check == nil {
		return nil, errors.New("http: missing")
	}
	address, err := loopback(check.Protocol, check.Port)
	if err != nil {
		return nil, fmt.Errorf("http.%w", err)
	}
	scheme, path := cmp.Or(check.Scheme, "http"), cmp.Or(check.Path, "/")
	if scheme != "http" && scheme != "https" {
		return nil, fmt.Errorf("http.scheme: %.40q is neither http nor https", scheme)
	}
	target := scheme + "://" + address + path
	if _, err := url.Parse(target); err != nil || !strings.HasPrefix(path, "/") {
		return nil, fmt.Errorf("http.path: %.80q is not a path that starts with /", path)
	}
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
		if slices.Contains(check.Statuses, code) || len(check.Statuses) == 0 && 200 <= code && code < 400 {
			return nil
		}
		return fmt.Errorf("GET %s gave status %d", target, code)
	}, nil
}

func loopback(protocol mesos.Protocol, port uint32) (string, error) {
	if port == 0 || port > 65535 {
		return "", fmt.Errorf("port: %d is not a port", port)
	}
	if protocol == mesos.IPv6 {
		return fmt.Sprintf("[::1]:%d", port), nil
	}
	return fmt.Sprintf("127.0.0.1:%d", port), nil
}
