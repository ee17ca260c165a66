package streams

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/hotbay/hotbay/api"
)

const maxUsageSize = 32 << 20

// Usage returns what the tasks of a name's executors use now, which takes half a second.
// It waits for one executor with [api.FeatureUsage], and asks all that are connected by then.
// It fails only if none answers, with the errors of [Hub.Open] or with [ErrBroken].
func (h *Hub) Usage(ctx context.Context, name string) (usage api.HostUsage, _ error) {
	err := h.untilConnected(ctx, name, func(conns []ssh.Conn) (err error) {
		usage, err = usageOfAll(ctx, conns)
		return err
	})
	return usage, err
}

func usageOfAll(ctx context.Context, conns []ssh.Conn) (api.HostUsage, error) {
	parts, failures := make([]api.HostUsage, len(conns)), make([]error, len(conns))
	var asking sync.WaitGroup
	for i, conn := range conns {
		asking.Go(func() { parts[i], failures[i] = usageOn(ctx, conn) })
	}
	asking.Wait()
	all, err := api.HostUsage{Figures: map[string]api.Figures{}}, ErrNotConnected
	for i, part := range parts {
		if failures[i] == nil || errors.Is(err, ErrNotConnected) {
			err = failures[i]
		}
		all.Tasks = append(all.Tasks, part.Tasks...)
		maps.Copy(all.Figures, part.Figures)
	}
	return all, err
}

func usageOn(ctx context.Context, conn ssh.Conn) (usage api.HostUsage, _ error) {
	stream, err := openOn(ctx, conn, api.StreamRequest{Kind: api.StreamUsage})
	if err != nil {
		return usage, err
	}
	defer stream.Close()
	// A frozen executor does not confirm a close, so the reader is not waited for.
	read := make(chan error, 1)
	var answer api.HostUsage
	go func() { read <- json.NewDecoder(io.LimitReader(stream, maxUsageSize)).Decode(&answer) }()
	select {
	case err = <-read:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return usage, fmt.Errorf("%w: %w", ErrBroken, err)
	}
	return answer, nil
}
