package mesos

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hotbay/hotbay/mesos/internal/httpapi"
)

// parseTLS follows Mesos' own reading of LIBPROCESS_SSL_*, so that an operator
// can pass the agent's settings on unchanged. There, the server is verified
// only on request.
func parseTLS(getenv func(string) string) (*tls.Config, error) {
	setting := func(name string) string {
		return cmp.Or(getenv("LIBPROCESS_SSL_"+name), getenv("SSL_"+name))
	}
	if !isTrue(setting("ENABLED")) {
		return nil, nil
	}
	verify := isTrue(setting("VERIFY_SERVER_CERT")) || isTrue(setting("VERIFY_CERT")) || isTrue(setting("REQUIRE_CERT"))
	config := &tls.Config{InsecureSkipVerify: !verify, CipherSuites: httpapi.CipherSuites()}

	if certFile := setting("CERT_FILE"); certFile != "" {
		cert, err := tls.LoadX509KeyPair(certFile, setting("KEY_FILE"))
		if err != nil {
			return nil, fmt.Errorf("LIBPROCESS_SSL_CERT_FILE and LIBPROCESS_SSL_KEY_FILE: %w", err)
		}
		config.Certificates = []tls.Certificate{cert}
	}
	if file, dir := setting("CA_FILE"), setting("CA_DIR"); verify && file+dir != "" {
		var err error
		if config.RootCAs, err = loadAuthorities(file, dir); err != nil {
			return nil, fmt.Errorf("LIBPROCESS_SSL_CA_FILE or LIBPROCESS_SSL_CA_DIR: %w", err)
		}
	}
	return config, nil
}

func loadAuthorities(file, dir string) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	var found bool
	if file != "" {
		pem, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		found = pool.AppendCertsFromPEM(pem)
	}
	if dir != "" {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			// Such folders also hold keys, subfolders and dangling links.
			if pem, err := os.ReadFile(filepath.Join(dir, entry.Name())); err == nil {
				found = pool.AppendCertsFromPEM(pem) || found
			}
		}
	}
	if !found {
		return nil, errors.New("no PEM certificate found")
	}
	return pool, nil
}
