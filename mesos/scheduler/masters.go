package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/mesos"
)

// masters are the masters themselves or, with a path, the ZooKeeper servers
// that know of them.
type masters struct {
	hosts []string
	https bool

	path string
	// digest is USER:PASSWORD for ZooKeeper, which no error may show.
	digest string
}

func parseMasters(text string) (m masters, err error) {
	list, viaZooKeeper := strings.CutPrefix(strings.TrimSpace(text), "zk://")
	if viaZooKeeper {
		if at := strings.LastIndex(list, "@"); at >= 0 {
			m.digest, list = list[:at], list[at+1:]
		}
		list, m.path, _ = strings.Cut(list, "/")
		if m.path = "/" + strings.Trim(m.path, "/"); m.path == "/" {
			return masters{}, errors.New("zk:// needs a path, as in zk://HOST:2181/mesos")
		}
	}
	for host := range strings.SplitSeq(list, ",") {
		port := "2181"
		if host = strings.TrimSpace(host); !viaZooKeeper {
			m.https = m.https || strings.HasPrefix(host, "https://")
			host = strings.TrimPrefix(strings.TrimPrefix(host, "https://"), "http://")
			host, port = strings.TrimSuffix(host, "/"), "5050"
		}
		if host, err = withPort(host, port); err != nil {
			return masters{}, err
		}
		m.hosts = append(m.hosts, host)
	}
	return m, nil
}

func withPort(address, fallback string) (string, error) {
	if strings.Contains(address, "@") {
		return "", errors.New("it has an @: give the principal and secret separately")
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port, err = net.SplitHostPort(address + ":" + fallback)
	}
	if n, _ := strconv.Atoi(port); err != nil || host == "" || strings.ContainsAny(host, "/?# ") || n < 1 || n > 65535 {
		return "", fmt.Errorf("%q is not HOST:PORT", address)
	}
	return net.JoinHostPort(host, port), nil
}

// candidates returns the masters that are worth asking, in order.
func (m masters) candidates(ctx context.Context) ([]string, error) {
	if m.path == "" {
		return m.hosts, nil
	}
	leader, err := m.askZooKeeper(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask ZooKeeper at %s for %s: %w", strings.Join(m.hosts, ","), m.path, err)
	}
	return []string{hostPort(leader)}, nil
}

// hostPort prefers the name, as Mesos' own redirects do.
func hostPort(a mesos.Address) string {
	return net.JoinHostPort(cmp.Or(a.Hostname, a.IP), strconv.Itoa(a.Port))
}
