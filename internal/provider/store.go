package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/flock"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/provider"
)

const storeVersion = 1

// stored is what outlives the provider.
type stored struct {
	Version int `json:"version"`
	// IDs are the provider's, by agent. A wiped agent is a new one.
	IDs map[string]mesos.ID `json:"ids,omitempty"`
	// Reservations outlive those too.
	Reservations reservations `json:"reservations,omitempty"`
	// Operations have ended, and await acknowledgement.
	Operations []wire.Operation `json:"operations,omitempty"`
}

// store is the provider's folder. Having it open makes this the host's one provider.
type store struct {
	stored
	dir  string
	lock *os.File
}

func openStore(ctx context.Context, stateDir string) (s *store, err error) {
	s = &store{dir: filepath.Join(stateDir, "provider")}
	if err := os.MkdirAll(s.dir, 0o755); err != nil {
		return nil, err
	}
	// One that has just been killed may not have let go yet.
	ctx, cancel := context.WithTimeoutCause(ctx, time.Second, fmt.Errorf("another provider is running with %s", s.dir))
	defer cancel()
	if s.lock, err = flock.Acquire(ctx, filepath.Join(s.dir, "lock")); err != nil {
		return nil, err
	} else if err := s.read(); err != nil {
		return nil, errors.Join(err, s.lock.Close())
	}
	return s, nil
}

func (s *store) path() string { return filepath.Join(s.dir, "state.json") }

func (s *store) read() error {
	data, err := os.ReadFile(s.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	switch err := json.Unmarshal(data, &s.stored); {
	case s.Version > storeVersion:
		return fmt.Errorf("%s has version %d, and this release reads only %d", s.path(), s.Version, storeVersion)
	case err != nil || s.Version != storeVersion:
		return fmt.Errorf("%s is damaged: restore it, or remove it and make the dynamic reservations again", s.path())
	default:
		return nil
	}
}

// save changes nothing if it fails.
func (s *store) save(next stored) error {
	next.Version = storeVersion
	data, err := json.Marshal(next)
	if err == nil {
		err = plainfile.PublishSynced(s.path(), append(data, '\n'), 0o644)
	}
	if err != nil {
		return fmt.Errorf("store the provider's state: %w", err)
	}
	_ = plainfile.SyncDirAndParent(s.dir) // the file is in place, so it is too late to fail
	s.stored = next
	return nil
}

// adopt notes the provider's id at an agent. Operations under another mean nothing there.
func (s *store) adopt(agent, id mesos.ID) error {
	next := stored{IDs: map[string]mesos.ID{}, Reservations: s.Reservations}
	maps.Copy(next.IDs, s.IDs)
	next.IDs[agent.Value] = id
	next.Operations = slices.DeleteFunc(slices.Clone(s.Operations), func(op wire.Operation) bool { return op.Latest.ProviderID != id })
	if s.IDs[agent.Value] == id && len(next.Operations) == len(s.Operations) {
		return nil
	}
	return s.save(next)
}
