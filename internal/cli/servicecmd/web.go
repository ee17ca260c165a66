package servicecmd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/internal/scheduler/logins"
	"github.com/hotbay/hotbay/internal/scheduler/server"
	"github.com/hotbay/hotbay/internal/web"
)

const (
	webOff = "off"
	// Without --web, "hotbay up" and "hotbay dev" try these ports in turn, so that a restart keeps its address.
	firstWebPort, webPorts = 9852, 10
)

// WebFlags are --web and --web-url.
type WebFlags struct {
	address, url string
	// byDefault serves the page on loopback if there is no address.
	byDefault bool
}

// Add adds the flags. With byDefault, there is a page unless --web is off.
func (w *WebFlags) Add(cmd *cobra.Command, byDefault bool) {
	usage := "serve the web page on this TCP `address`, to those who log in"
	if w.byDefault = byDefault; byDefault {
		usage += fmt.Sprintf(", or off (default 127.0.0.1:%d, or the next free port)", firstWebPort)
	}
	cmd.Flags().StringVar(&w.address, "web", "", usage)
	cmd.Flags().StringVar(&w.url, "web-url", "", "the `URL` at which browsers reach the page, if that is another, as behind a proxy")
}

func (w *WebFlags) isOn() bool { return w.address != webOff && (w.address != "" || w.byDefault) }

// Check says what is wrong with the flags, if anything.
func (w *WebFlags) Check() error {
	if _, port, err := net.SplitHostPort(w.address); w.isOn() && w.address != "" && (err != nil || port == "") {
		return fmt.Errorf("--web: %.80q is not HOST:PORT, such as 127.0.0.1:%d", w.address, firstWebPort)
	}
	if w.url == "" {
		return nil
	}
	w.url = strings.TrimSuffix(w.url, "/")
	if u, err := url.Parse(w.url); err != nil || u.Hostname() == "" || w.url != "http://"+u.Host && w.url != "https://"+u.Host {
		return fmt.Errorf("--web-url: %.80q is not a URL with no path, such as https://lab.example.org", w.url)
	} else if !w.isOn() {
		return errors.New("--web-url needs --web with an address")
	}
	return nil
}

func (w *WebFlags) listen() (net.Listener, error) {
	if w.address != "" {
		return net.Listen("tcp", w.address)
	}
	for i := range webPorts {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", firstWebPort+i)); err == nil {
			return listener, nil
		}
	}
	return net.Listen("tcp", "127.0.0.1:0")
}

// serveWeb gives the server its logins, if there is to be a page. The jobs go on if the page fails later.
func (s service) serveWeb(ctx context.Context, api *server.Server) (stop func(), _ error) {
	if !s.web.isOn() {
		return func() {}, nil
	}
	store, err := logins.Open(filepath.Join(s.StateDir, "logins.json"))
	if err != nil {
		return nil, err
	}
	listener, address, err := s.listenForWeb()
	if err != nil && s.web.address == "" {
		s.Log.Warn("there is no web page", "error", err)
		return func() {}, nil
	} else if err != nil {
		return nil, err
	}
	store.URL = cmp.Or(s.web.url, address)
	api.Logins = store
	host, _, _ := net.SplitHostPort(s.web.address) // Listen has taken it, unless it is empty
	site := web.New(web.Options{Scheduler: api.InProcess(), Logins: store, Names: []string{hostname(), cmp.Or(host, "localhost")}, Log: s.Log})
	s.Log.Info("serving the web page", "url", store.URL)
	return runner.Background(ctx, func(ctx context.Context) {
		if err := site.Serve(ctx, listener); err != nil {
			s.Log.Error("the web page is no longer served", "error", err)
		}
	}), nil
}

// listenForWeb uses the API's TLS, if there is any. On loopback it does so only to ask for client certificates.
func (s service) listenForWeb() (_ net.Listener, address string, _ error) {
	secure, err := s.serverTLS()
	if err != nil {
		return nil, "", err
	}
	listener, err := s.web.listen()
	if err != nil {
		return nil, "", err
	}
	bound := listener.Addr().(*net.TCPAddr)
	host, _, _ := net.SplitHostPort(cmp.Or(s.web.address, bound.String())) // Listen has taken it
	if bound.IP.IsUnspecified() {
		host = hostname()
	}
	address = net.JoinHostPort(host, strconv.Itoa(bound.Port))
	switch local := bound.IP.IsLoopback(); {
	case secure != nil && (!local || s.listenTLS.CA != ""):
		return tls.NewListener(listener, secure), "https://" + address, nil
	case !local:
		s.Log.Warn("web logins cross the network in the clear: give --tls-cert and --tls-key")
	}
	return listener, "http://" + address, nil
}

// webURL is "" if there is no page.
func webURL(api *server.Server) string {
	if api.Logins == nil {
		return ""
	}
	return api.Logins.URL
}
