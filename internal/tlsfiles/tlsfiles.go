// Package tlsfiles makes TLS settings from the PEM files that a user names.
package tlsfiles

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
)

// maxFileSize has room for several copies of a distribution's authorities.
const maxFileSize = 4 << 20

// Files are the paths of PEM files. Each may be empty.
type Files struct {
	// CA has the authorities that may sign the other side's certificate.
	CA string
	// Cert and Key are this side's own. They are read again for each connection,
	// so a renewed certificate needs no restart.
	Cert, Key string
}

// Client verifies servers against CA, or else against the host's authorities.
// It presents Cert to a server that asks for a certificate.
func (f Files) Client() (*tls.Config, error) {
	authorities, err := f.authorities()
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: authorities}
	if f.Cert == "" && f.Key == "" {
		return config, nil
	}
	current, err := f.followKeyPair()
	if err != nil {
		return nil, err
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return current(), nil }
	return config, nil
}

// Server presents Cert. With CA, it also requires a certificate of each client.
func (f Files) Server() (*tls.Config, error) {
	authorities, err := f.authorities()
	if err != nil {
		return nil, err
	}
	current, err := f.followKeyPair()
	if err != nil {
		return nil, err
	}
	config := &tls.Config{ClientCAs: authorities}
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current(), nil }
	if authorities != nil {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return config, nil
}

// authorities is nil without CA.
func (f Files) authorities() (*x509.CertPool, error) {
	if f.CA == "" {
		return nil, nil
	}
	pem, err := read(f.CA)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s has no certificate in PEM", f.CA)
	}
	return pool, nil
}

// followKeyPair returns a function that gives the latest pair that could be
// read. A renewal replaces the two files one after the other, and the old pair
// serves in between.
func (f Files) followKeyPair() (func() *tls.Certificate, error) {
	first, err := f.keyPair()
	if err != nil {
		return nil, err
	}
	var latest atomic.Pointer[tls.Certificate]
	latest.Store(first)
	return func() *tls.Certificate {
		if pair, err := f.keyPair(); err == nil {
			latest.Store(pair)
		}
		return latest.Load()
	}, nil
}

func (f Files) keyPair() (*tls.Certificate, error) {
	if f.Cert == "" || f.Key == "" {
		return nil, errors.New("give both a certificate and its key")
	}
	cert, err := read(f.Cert)
	if err != nil {
		return nil, err
	}
	key, err := read(f.Key)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s are not a certificate and its unencrypted key, in PEM: %w", f.Cert, f.Key, err)
	}
	return &pair, nil
}

// read refuses a pipe, which would block the second time that it is read.
func read(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file", path)
	}
	if info.Size() > maxFileSize {
		return nil, fmt.Errorf("%s is too large: the limit is %d MiB", path, maxFileSize>>20)
	}
	return os.ReadFile(path)
}
