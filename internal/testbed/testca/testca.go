// Package testca is a certificate authority for tests.
package testca

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/tlsfiles"
)

// Authority keeps its files in one folder, where its own certificate is ca.crt.
type Authority struct {
	t    *testing.T
	Dir  string
	cert *x509.Certificate
	key  *rsa.PrivateKey
}

// New makes an authority. Its keys are RSA, which Mesos' default ciphers need.
func New(t *testing.T) *Authority {
	t.Helper()
	a := &Authority{t: t, Dir: t.TempDir()}
	template := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	a.cert, a.key = a.sign("ca", template)
	return a
}

// Issue writes NAME.crt and NAME.key, for a client or a server on loopback.
func (a *Authority) Issue(name string) tlsfiles.Files {
	a.t.Helper()
	a.sign(name, &x509.Certificate{DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	return tlsfiles.Files{CA: a.path("ca.crt"), Cert: a.path(name + ".crt"), Key: a.path(name + ".key")}
}

func (a *Authority) sign(name string, template *x509.Certificate) (*x509.Certificate, *rsa.PrivateKey) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	a.must(err)
	template.Subject.CommonName = name
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	parent, signer := a.cert, a.key
	if parent == nil {
		parent, signer = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	a.must(err)
	cert, err := x509.ParseCertificate(der)
	a.must(err)
	a.write(name+".crt", "CERTIFICATE", der)
	a.write(name+".key", "RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key))
	return cert, key
}

func (a *Authority) path(name string) string { return filepath.Join(a.Dir, name) }

func (a *Authority) write(name, kind string, der []byte) {
	a.must(os.WriteFile(a.path(name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
}

func (a *Authority) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}
