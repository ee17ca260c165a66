package servicecmd

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"github.com/hotbay/hotbay/internal/leaf/plainfile"
	"github.com/hotbay/hotbay/internal/scheduler/server"
	"github.com/hotbay/hotbay/internal/tlsfiles"
)

// listenOnTCP also tells the server its URL, and its tokens their pin.
func (s service) listenOnTCP(api *server.Server) (net.Listener, error) {
	if !s.ownTLS && len(s.Policy().Tokens)+len(api.Tokens.List()) == 0 {
		return nil, errors.New("TCP needs tokens: give some user a token_sha256 in the --policy file, or first make one with hotbay token")
	}
	secure, err := s.serverTLS()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", s.listen)
	if err != nil {
		return nil, err
	}
	s.Log.Info("listening", "address", listener.Addr(), "tls", secure != nil)
	address := listener.Addr().(*net.TCPAddr)
	host, _, _ := net.SplitHostPort(s.listen) // Listen has taken it
	if address.IP.IsUnspecified() {
		host = hostname()
	}
	api.URL = "://" + net.JoinHostPort(host, strconv.Itoa(address.Port))
	if secure != nil {
		api.URL = "https" + api.URL
		return tls.NewListener(listener, secure), nil
	} else if !address.IP.IsLoopback() {
		s.Log.Warn("tokens cross the network in the clear: give --tls-cert and --tls-key")
	}
	api.URL = "http" + api.URL
	return listener, nil
}

// serverTLS is nil for plain HTTP. A state folder that has a certificate of its own goes
// on using that, so that its tokens still work after the step to a cluster.
func (s service) serverTLS() (*tls.Config, error) {
	if s.listenTLS.Cert != "" {
		return s.listenTLS.Server()
	}
	own := tlsfiles.Files{Cert: s.ownCertificate(), Key: s.ownCertificate()}
	if _, err := os.Stat(own.Cert); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return own.Server()
}

func (s service) ownCertificate() string { return filepath.Join(s.StateDir, "tls.pem") }

// pinOwnCertificate makes one if it should, and has new tokens name it. It does so without
// --listen too, so that a token may be made first.
func (s service) pinOwnCertificate(api *server.Server) (err error) {
	path := s.ownCertificate()
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && !s.ownTLS {
		return nil
	} else if errors.Is(err, fs.ErrNotExist) {
		pair, err := tlsfiles.SelfSigned(hostname(), "localhost")
		if err != nil {
			return err
		} else if err := cmp.Or(plainfile.PublishSynced(path, pair, 0o600), plainfile.SyncDir(s.StateDir)); err != nil {
			return err
		}
	}
	api.Tokens.Pin, err = tlsfiles.Files{Cert: path, Key: path}.Pin()
	return err
}

func hostname() string {
	name, _ := os.Hostname() // it is then empty
	return cmp.Or(name, "localhost")
}
