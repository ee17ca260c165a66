package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// ParseAddress reads HOST or HOST:PORT, with or without a scheme.
func ParseAddress(text, defaultPort string) (hostPort string, https bool, err error) {
	text, https = strings.CutPrefix(strings.TrimSpace(text), "https://")
	text = strings.TrimSuffix(strings.TrimPrefix(text, "http://"), "/")
	if strings.Contains(text, "@") {
		return "", false, errors.New("it has an @: give the principal and secret separately")
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port, err = net.SplitHostPort(text + ":" + defaultPort)
	}
	if n, _ := strconv.Atoi(port); err != nil || host == "" || strings.ContainsAny(host, "/?# ") || n < 1 || n > 65535 {
		return "", false, fmt.Errorf("%q is not HOST:PORT", text)
	}
	return net.JoinHostPort(host, port), https, nil
}

// Version asks a master or an agent for its release, such as "1.11.0".
func (c *Client) Version(ctx context.Context, host string) (string, error) {
	build, err := Fetch[struct{ Version string }](ctx, c, Request{Host: host, Path: "/version"})
	if err != nil {
		return "", fmt.Errorf("ask for its version: %w%s", err, c.tlsHint(err))
	}
	return build.Version, nil
}

// tlsHint explains a connection that Mesos has ended before its first answer.
// Mesos gives no reason when it wants TLS, or another client certificate.
func (c *Client) tlsHint(err error) string {
	alert, _ := errors.AsType[*net.OpError](err)
	refused := alert != nil && alert.Op == "remote error"
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
	switch {
	case !refused && !hungUp:
		return ""
	case c.scheme == "http":
		return "; it may take only TLS"
	case refused:
		return "; it may require a client certificate, or another one"
	default:
		return "; it may not use TLS, or may require a client certificate that names this host"
	}
}

// AtLeast is false for text that is not a version.
func AtLeast(version string, major, minor int) bool {
	release := make([]int, 2)
	_, err := fmt.Sscanf(version, "%d.%d", &release[0], &release[1])
	return err == nil && slices.Compare(release, []int{major, minor}) >= 0
}

// nonFinite matches strings too, so as not to look inside them.
var nonFinite = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`) })

// QuoteNonFinite quotes the bare Infinity that Mesos writes for a limit that is none.
func QuoteNonFinite(text []byte) []byte {
	if json.Valid(text) {
		return text
	}
	return nonFinite().ReplaceAllFunc(text, func(token []byte) []byte {
		if token[0] == '"' {
			return token
		}
		return fmt.Appendf(nil, "%q", token)
	})
}
