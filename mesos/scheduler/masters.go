package scheduler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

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
		m.hosts = append(m.hosts, host)
		m.https = m.https || https
	}
	return m, nil
}

// candidates returns the masters that are worth asking, in order.
func (m masters) candidates(ctx context.Context) ([]string, error) {
	if m.path == "" {
		return m.hosts, nil
	}
	leader, err := m.findLeader(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask ZooKeeper at %s for %s: %w", strings.Join(m.hosts, ","), m.path, err)
	}
	return []string{hostPort(leader)}, nil
}

// hostPort prefers the name, as Mesos' own redirects do.
func hostPort(a mesos.Address) string {
	return net.JoinHostPort(cmp.Or(a.Hostname, a.IP), strconv.Itoa(a.Port))
}

const zooKeeperTimeout = 10 * time.Second

var errNoLeader = errors.New("no master is registered there")

// findLeader keeps no session: a master that stops leading ends its streams.
func (m masters) findLeader(ctx context.Context) (mesos.Address, error) {
	// The library gives up on the whole list if one name does not resolve.
	var conn *zk.Conn
	var err error
	for _, host := range m.hosts {
		if conn, _, err = zk.Connect([]string{host}, zooKeeperTimeout, zk.WithLogger(log.New(io.Discard, "", 0))); err != nil {
			continue
		}
		var leader mesos.Address
		if leader, err = m.readLeader(ctx, conn); err == nil || errors.Is(err, errNoLeader) || ctx.Err() != nil {
			return leader, err
		}
	}
	return mesos.Address{}, err
}

// readLeader finds the contender with the lowest number, and closes conn.
func (m masters) readLeader(ctx context.Context, conn *zk.Conn) (mesos.Address, error) {
	ctx, cancel := context.WithTimeout(ctx, zooKeeperTimeout)
	defer cancel()
	defer conn.Close()
	context.AfterFunc(ctx, conn.Close)
	if m.digest != "" {
		if err := conn.AddAuth("digest", []byte(m.digest)); err != nil {
			return mesos.Address{}, err
		}
	}
	names, _, err := conn.Children(m.path)
	if err != nil && !errors.Is(err, zk.ErrNoNode) {
		return mesos.Address{}, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "json.info_") })
	if len(names) == 0 {
		return mesos.Address{}, errNoLeader
	}
	data, _, err := conn.Get(m.path + "/" + slices.Min(names))
	if err != nil {
		return mesos.Address{}, err
	}
	var leader struct{ Address mesos.Address }
	if err := json.Unmarshal(data, &leader); err != nil || leader.Address.Port == 0 {
		return mesos.Address{}, fmt.Errorf("%s does not describe a master", slices.Min(names))
	}
	return leader.Address, nil
}
