package web

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

const (
	// contentPolicy allows only this site's own script, style and images, and none that is inline.
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	maxForm = 16 << 10
)

// guard turns away what another site has made a browser send.
type guard struct {
	names   []string
	origins *http.CrossOriginProtection
	next    http.Handler
}

func newGuard(address string, names []string, next http.Handler) guard {
	g := guard{names: append([]string{"localhost"}, names...), origins: http.NewCrossOriginProtection(), next: next}
	if own, err := url.Parse(address); err == nil {
		g.names = append(g.names, own.Hostname())
		_ = g.origins.AddTrustedOrigin(address) // it matters only behind a proxy that changes Host
	}
	return g
}

func (g guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin") // with no-referrer, a form would have no Origin
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	switch host := (&url.URL{Host: r.Host}).Hostname(); {
	case !g.answersTo(host):
		http.Error(w, fmt.Sprintf("Hotbay does not answer to the name %.80q. Use its IP address, or give the scheduler that name in --web-url.", host), http.StatusMisdirectedRequest)
	case g.isForged(r):
		http.Error(w, "Only Hotbay's own pages may send this request. A program can use the scheduler's API.", http.StatusForbidden)
	default:
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		g.next.ServeHTTP(w, r)
	}
}

// answersTo stops DNS rebinding, in which a stranger's name comes to mean this host. An address cannot be rebound.
func (g guard) answersTo(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || slices.ContainsFunc(g.names, func(name string) bool { return strings.EqualFold(name, strings.TrimSuffix(host, ".")) })
}

// isForged is stricter than the standard check, which lets a request pass that does not say where it is from.
func (g guard) isForged(r *http.Request) bool {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return false
	}
	return r.Header.Get("Origin") == "" || g.origins.Check(r) != nil
}
