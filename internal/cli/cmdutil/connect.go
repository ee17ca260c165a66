package cmdutil

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/text"
	"github.com/hotbay/hotbay/internal/tlsfiles"
)

// SocketVariable says where the scheduler is, unless --socket does.
const SocketVariable = "HOTBAY_SOCKET"

// SocketOr returns where a scheduler is to listen.
func SocketOr(flag string) string { return cmp.Or(flag, os.Getenv(SocketVariable), jobs.DefaultSocket) }

// PollInterval is the pause between two requests to the scheduler.
const PollInterval = 250 * time.Millisecond

// Connector makes the scheduler's client, once flags are parsed.
type Connector func() (*jobs.Client, error)

// ClientFlag adds --socket.
func ClientFlag(cmd *cobra.Command) Connector {
	flag := cmd.Flags().String("socket", "", "the scheduler's socket, or its URL with $HOTBAY_TOKEN (default $"+SocketVariable+", else your login, else "+jobs.DefaultSocket+")")
	return func() (*jobs.Client, error) {
		login, err := FindLogin(*flag)
		if err != nil {
			return nil, err
		}
		return login.Client()
	}
}

// MesosAuth has the secret and the TLS settings for connections to masters and agents.
type MesosAuth struct {
	Files      tlsfiles.Files
	useTLS     bool
	secretFile string
}

// AddFlags adds --secret-file and the --mesos- flags.
func (m *MesosAuth) AddFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&m.secretFile, "secret-file", "", "`file` with the principal's secret")
	flags.BoolVar(&m.useTLS, "mesos-tls", false, "use TLS with Mesos; https:// and the other --mesos- flags imply it")
	flags.StringVar(&m.Files.CA, "mesos-ca", "", "PEM `file` with the authorities that sign Mesos' certificates (default: the host's)")
	flags.StringVar(&m.Files.Cert, "mesos-cert", "", "PEM `file` with the client certificate to present to Mesos")
	flags.StringVar(&m.Files.Key, "mesos-key", "", "PEM `file` with that certificate's key")
	cmd.MarkFlagsRequiredTogether("mesos-cert", "mesos-key")
}

// Secret is "" if no file is named.
func (m *MesosAuth) Secret() (string, error) {
	if m.secretFile == "" {
		return "", nil
	}
	data, err := os.ReadFile(m.secretFile)
	if secret := strings.TrimSpace(string(text.Decode(data))); secret != "" {
		return secret, nil
	}
	return "", fmt.Errorf("--secret-file: %w", cmp.Or(err, errors.New("it is empty")))
}

// TLS is nil if no flag asks for TLS. The address may still do so.
func (m *MesosAuth) TLS(address string) (*tls.Config, error) {
	if !m.useTLS && m.Files == (tlsfiles.Files{}) {
		return nil, nil
	}
	if strings.Contains(address, "http://") {
		return nil, errors.New("the address has http://, and a --mesos- flag asks for TLS: take one of them out")
	}
	config, err := m.Files.Client()
	if err != nil {
		return nil, fmt.Errorf("--mesos-ca, --mesos-cert or --mesos-key: %w", err)
	}
	return config, nil
}
