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
	"github.com/hotbay/hotbay/mesos/internal/httpapi"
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
	port := "5050"
	if viaZooKeeper {
		port = "2181"
		if at := strings.LastIndex(list, "@"); at >= 0 {
			m.digest, list = list[:at], list[at+1:]
		}
		list, m.path, _ = strings.Cut(list, "/")
		if m.path = "/" + strings.Trim(m.path, "/"); m.path == "/" {
			return masters{}, errors.New("zk:// needs a path, as in zk://HOST:2181/mesos")
		}
	}
	for address := range strings.SplitSeq(list, ",") {
		host, https, err := httpapi.ParseAddress(address, port)
		if err != nil {
			return masters{}, err
		}
		m.hosts, m.https = append(m.hosts, host), m.https || https
	}
	return m, nil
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
