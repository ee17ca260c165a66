// Package tokens keeps the tokens that "hotbay token" has made. It stores only their sums.
package tokens

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

const (
	version   = 1
	maxTokens = 10_000
)

// ErrTooMany means that a token has to be revoked first.
var ErrTooMany = fmt.Errorf("there are too many tokens: the limit is %d", maxTokens)

type file struct {
	Version int      `json:"version"`
	Tokens  []record `json:"tokens"`
}

type record struct {
	jobs.Token
	Sum jobs.Sum `json:"sha256"`
}

// Store is safe for concurrent use.
type Store struct {
	path string
	// Pin, if set, goes into each new token. Set it before the first call.
	Pin string

	mu      sync.Mutex
	records []record
}

// Open reads the file, if there is one.
func Open(path string) (*Store, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &Store{path: path}, nil
	} else if err != nil {
		return nil, err
	}
	var stored file
	if json.Unmarshal(data, &stored) != nil || stored.Version != version {
		return nil, fmt.Errorf("%s is damaged, or from a later release: restore it, or move it away to revoke its tokens", path)
	}
	return &Store{path: path, records: stored.Tokens}, nil
}

func sumOf(secret string) jobs.Sum { return jobs.Sum(fmt.Sprintf("%x", sha256.Sum256([]byte(secret)))) }

// UserOf is "" for a secret that is not known.
func (s *Store) UserOf(secret string) string { return s.UserOfSum(sumOf(secret)) }

// UserOfSum is UserOf for the SHA-256 of a secret.
func (s *Store) UserOfSum(sum jobs.Sum) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.records, func(r record) bool { return r.Sum == sum }); i >= 0 {
		return s.records[i].User
	}
	return ""
}

// List has no secrets.
func (s *Store) List() []jobs.Token {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := []jobs.Token{}
	for _, r := range s.records {
		list = append(list, r.Token)
	}
	return list
}

// Issue returns a new token with its secret, once it is on disk. It replaces the user's token of that name.
func (s *Store) Issue(user, name string) (jobs.Token, error) {
	token := jobs.Token{User: user, Name: name, Issued: time.Now().Truncate(time.Second)}
	secret := jobs.NewSecret(rand.Text(), s.Pin)
	s.mu.Lock()
	defer s.mu.Unlock()
	records := append(s.without(user, name), record{token, sumOf(secret)})
	if len(records) > maxTokens {
		return jobs.Token{}, ErrTooMany
	}
	token.Secret = secret
	return token, s.save(records)
}

// Revoke reports whether there was such a token.
func (s *Store) Revoke(user, name string) (found bool, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	records := s.without(user, name)
	if len(records) == len(s.records) {
		return false, nil
	}
	return true, s.save(records)
}

func (s *Store) without(user, name string) []record {
	return slices.DeleteFunc(slices.Clone(s.records), func(r record) bool { return r.User == user && r.Name == name })
}

func (s *Store) save(records []record) error {
	data, _ := json.Marshal(file{version, records}) // plain data always encodes
	if err := plainfile.PublishSynced(s.path, data, 0o600); err != nil {
		return err
	}
	s.records = records
	return plainfile.SyncDir(filepath.Dir(s.path))
}
