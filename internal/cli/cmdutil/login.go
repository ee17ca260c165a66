package cmdutil

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/tlsfiles"
)

const loginVersion = 1

// Login is how a client reaches one scheduler. "hotbay login" stores one.
type Login struct {
	Version int `json:"version"`
	// Address is a socket's path or a URL.
	Address string `json:"address"`
	// Token may have the pin of the scheduler's certificate.
	Token string `json:"token"`
	// CA, Cert and Key are paths of PEM files, where the pin is not enough.
	CA   string `json:"ca,omitzero"`
	Cert string `json:"cert,omitzero"`
	Key  string `json:"key,omitzero"`
}

// LoginPath is where the user's login is stored, or "" for a user who has no home.
func LoginPath() string {
	dir, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "hotbay", "login.json")
}

// OwnDir is where "hotbay up" keeps its state without root, or "" for a user who has no home.
func OwnDir() string {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "hotbay")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".local", "state", "hotbay")
}

// OwnSocket is that of the user's own "hotbay up", or "".
func OwnSocket() string {
	if dir := OwnDir(); dir != "" {
		return filepath.Join(dir, "scheduler.sock")
	}
	return ""
}

// FindLogin takes the address from the flag, else the environment, else the stored login,
// else the user's own socket if that answers. The stored token goes only to its own address.
func FindLogin(flag string) (Login, error) {
	stored, err := readLogin()
	named := cmp.Or(flag, os.Getenv(SocketVariable))
	if err != nil && named == "" {
		return Login{}, err
	}
	if stored.Address == "" || named != "" && named != stored.Address {
		return LocalLogin(flag), nil
	}
	return stored.WithEnvironment(), nil
}

// LocalLogin is FindLogin without the stored login.
func LocalLogin(flag string) Login {
	address := cmp.Or(flag, os.Getenv(SocketVariable))
	if address == "" {
		address = jobs.DefaultSocket
		if conn, err := net.Dial("unix", OwnSocket()); err == nil {
			_ = conn.Close()
			address = OwnSocket()
		} else if exists(OwnDir()) && !exists(address) {
			address = OwnSocket() // it is the user's own that has stopped
		}
	}
	return Login{Address: address}.WithEnvironment()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// WithEnvironment lets the variables override all but the address.
func (l Login) WithEnvironment() Login {
	for name, field := range map[string]*string{"HOTBAY_TOKEN": &l.Token, "HOTBAY_TLS_CA": &l.CA, "HOTBAY_TLS_CERT": &l.Cert, "HOTBAY_TLS_KEY": &l.Key} {
		*field = cmp.Or(os.Getenv(name), *field)
	}
	return l
}

// readLogin returns a zero one if there is none that this user can read.
func readLogin() (stored Login, _ error) {
	data, err := os.ReadFile(LoginPath())
	if err != nil {
		return Login{}, nil
	} else if json.Unmarshal(data, &stored) != nil || stored.Version != loginVersion {
		return Login{}, fmt.Errorf("%s is damaged, or from a later release: run hotbay login again, or hotbay logout", LoginPath())
	}
	return stored, nil
}

// IsLoggedIn reports whether a login is stored.
func IsLoggedIn() bool {
	stored, _ := readLogin()
	return stored.Address != ""
}

// Store replaces the stored login, in a file that only the user can read.
func (l Login) Store() (err error) {
	path := LoginPath()
	if path == "" {
		return errors.New("there is no home folder in which to store it: set $HOTBAY_SOCKET and $HOTBAY_TOKEN")
	}
	for _, file := range []*string{&l.CA, &l.Cert, &l.Key} {
		if *file != "" && err == nil {
			*file, err = filepath.Abs(*file)
		}
	}
	l.Version = loginVersion
	data, _ := json.Marshal(l) // plain data always encodes
	if err := cmp.Or(err, os.MkdirAll(filepath.Dir(path), 0o700), os.RemoveAll(path)); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// Client connects to nothing yet.
func (l Login) Client() (*jobs.Client, error) {
	address, err := url.Parse(l.Address)
	if err == nil && address.Scheme == "http" && jobs.PinOf(l.Token) != "" {
		return nil, fmt.Errorf("the token is for a scheduler with TLS, so it is not sent to %s: use https://", l.Address)
	} else if err != nil || address.Scheme != "https" {
		return jobs.NewClient(l.Address, l.Token), nil
	}
	secure, err := tlsfiles.Files{CA: l.CA, Cert: l.Cert, Key: l.Key}.Client()
	if err != nil {
		return nil, fmt.Errorf("$HOTBAY_TLS_CA, $HOTBAY_TLS_CERT or $HOTBAY_TLS_KEY: %w", err)
	}
	if pin := jobs.PinOf(l.Token); pin != "" {
		tlsfiles.Trust(secure, pin, address.Hostname())
	}
	return jobs.NewTLSClient(l.Address, l.Token, secure), nil
}
