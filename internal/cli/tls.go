package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/tlsfiles"
)

// mesosTLS is how a command secures its connections to masters and agents.
type mesosTLS struct {
	on    bool
	files tlsfiles.Files
}

func (m *mesosTLS) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&m.on, "mesos-tls", false, "use TLS with Mesos; https:// and the other --mesos- flags imply it")
	flags.StringVar(&m.files.CA, "mesos-ca", "", "PEM `file` with the authorities that sign Mesos' certificates (default: the host's)")
	flags.StringVar(&m.files.Cert, "mesos-cert", "", "PEM `file` with the client certificate to present to Mesos")
	flags.StringVar(&m.files.Key, "mesos-key", "", "PEM `file` with that certificate's key")
	cmd.MarkFlagsRequiredTogether("mesos-cert", "mesos-key")
}

// config is nil if no flag asks for TLS. The address may still do so.
func (m mesosTLS) config(address string) (*tls.Config, error) {
	if m == (mesosTLS{}) {
		return nil, nil
	}
	if strings.Contains(address, "http://") {
		return nil, errors.New("the address has http://, and a --mesos- flag asks for TLS: take one of them out")
	}
	config, err := m.files.Client()
	if err != nil {
		return nil, fmt.Errorf("--mesos-ca, --mesos-cert or --mesos-key: %w", err)
	}
	return config, nil
}

// schedulerTLS is how the job commands secure their connection. It is nil
// unless the scheduler's address is an https:// URL.
func schedulerTLS(address string) (*tls.Config, error) {
	if !strings.HasPrefix(address, "https://") {
		return nil, nil
	}
	files := tlsfiles.Files{CA: os.Getenv("HOTBAY_TLS_CA"), Cert: os.Getenv("HOTBAY_TLS_CERT"), Key: os.Getenv("HOTBAY_TLS_KEY")}
	config, err := files.Client()
	if err != nil {
		return nil, fmt.Errorf("$HOTBAY_TLS_CA, $HOTBAY_TLS_CERT or $HOTBAY_TLS_KEY: %w", err)
	}
	return config, nil
}
