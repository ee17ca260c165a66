package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/hotbay/hotbay/mesos"
)

const zooKeeperTimeout = 10 * time.Second

var errNoLeader = errors.New("no master is registered there")

// askZooKeeper keeps no session: a master that stops leading ends its streams.
func (m masters) askZooKeeper(ctx context.Context) (mesos.Address, error) {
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
