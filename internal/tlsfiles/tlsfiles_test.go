package tlsfiles_test

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/internal/testbed/testca"
	"github.com/hotbay/hotbay/internal/tlsfiles"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestARenewedCertificateIsPresentedOnceBothFilesAreThere(t *testing.T) {
	ca := testca.New(t)
	files, renewed := ca.Issue("first"), ca.Issue("second")
	client, err := files.Client()
	must(t, err)
	server, err := files.Server()
	must(t, err)
	presents := func(want string) {
		t.Helper()
		asClient, err := client.GetClientCertificate(new(tls.CertificateRequestInfo))
		must(t, err)
		asServer, err := server.GetCertificate(new(tls.ClientHelloInfo))
		must(t, err)
		if asClient.Leaf.Subject.CommonName != want || asServer.Leaf.Subject.CommonName != want {
			t.Errorf("got %s and %s, want %s", asClient.Leaf.Subject, asServer.Leaf.Subject, want)
		}
	}
	must(t, os.Rename(renewed.Cert, files.Cert))
	presents("first")
	must(t, os.Rename(renewed.Key, files.Key))
	presents("second")
	must(t, os.Remove(files.Key))
	presents("second")
}

func TestFilesThatWillNotDo(t *testing.T) {
	ca := testca.New(t)
	good, other := ca.Issue("good"), ca.Issue("other")
	pipe, huge := filepath.Join(ca.Dir, "pipe"), filepath.Join(ca.Dir, "huge")
	must(t, syscall.Mkfifo(pipe, 0o600))
	must(t, os.WriteFile(huge, make([]byte, 4<<20+1), 0o600))
	for want, files := range map[string]tlsfiles.Files{
		"no such file":                 {CA: good.CA + "x"},
		"has no certificate":           {CA: good.Key},
		"is not a plain file":          {CA: pipe},
		"the limit is 4 MiB":           {CA: huge},
		"both a certificate and its":   {Cert: good.Cert},
		"private key does not match":   {Cert: good.Cert, Key: other.Key},
		"are not a certificate and it": {Cert: good.Key, Key: good.Cert},
	} {
		if _, err := files.Client(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
