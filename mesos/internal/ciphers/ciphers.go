// Package ciphers knows which TLS ciphers reach a Mesos that keeps its defaults.
package ciphers

import "crypto/tls"

// Suites adds, last in preference, the only two of Mesos' default ciphers that
// Go has. Go offers them only when told to.
func Suites() []uint16 {
	var ids []uint16
	for _, suite := range tls.CipherSuites() {
		ids = append(ids, suite.ID)
	}
	return append(ids, tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA)
}
