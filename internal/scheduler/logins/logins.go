// Package logins keeps who is logged in to the web page. A link is a secret that lasts for
// minutes, and is exchanged once for a session, whose secret a browser keeps in a cookie.
// Sessions are on disk, so that an open page outlives a restart. Only sums of secrets are kept.
package logins

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

const (
	// LinkLife is how long a link may wait for its use.
	LinkLife = 5 * time.Minute
	// SessionLife is how long a session lasts after its last use, to within a day.
	SessionLife = 30 * 24 * time.Hour

	// maxEach is how many links a user may have, and how many sessions. One more replaces the oldest.
	maxEach = 100
	version = 1
)

// Login says whom a link or a session stands for.
type Login struct {
	User string `json:"user"`
	// Token, if set, is the sum of the token that the login came from, and must not outlive.
	Token jobs.Sum `json:"token,omitzero"`
	// BrowserUID is set if the session was begun on this host. Only that uid may use it.
	BrowserUID string `json:"browser_uid,omitzero"`
}

// Identity is a user, as the API sees them now. It tells a page which forms are of use.
type Identity struct {
	User  string
	Admin bool
	// Operator is true for the user as whom the scheduler runs.
	Operator bool
}

type grant struct {
	Login
	Expires time.Time `json:"expires"`
}

// grants are by the sums of their secrets.
type grants map[jobs.Sum]grant

type file struct {
	Version  int    `json:"version"`
	Sessions grants `json:"sessions"`
}

// Store is safe for concurrent use.
type Store struct {
	// URL is the page's, with no slash at its end. Set it before the first call.
	URL  string
	path string

	mu              sync.Mutex
	links, sessions grants
}

// Open reads the file, if there is one. If that is damaged, everybody has to log in again.
func Open(path string) (*Store, error) {
	s := &Store{path: path, links: grants{}, sessions: grants{}}
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var stored file
	if json.Unmarshal(data, &stored) == nil && stored.Version == version {
		maps.Copy(s.sessions, stored.Sessions)
	}
	return s, nil
}

// SumOf is how a secret is kept.
func SumOf(secret string) jobs.Sum { return jobs.Sum(fmt.Sprintf("%x", sha256.Sum256([]byte(secret)))) }

// NewLink returns a link for one use.
func (s *Store) NewLink(login Login) jobs.WebLink {
	s.mu.Lock()
	defer s.mu.Unlock()
	expires := time.Now().Add(LinkLife)
	return jobs.WebLink{URL: s.URL + "/login?code=" + s.links.add(grant{login, expires}), Expires: expires.Truncate(time.Second)}
}

// UseLink takes the code of a link, which is then spent.
func (s *Store) UseLink(code string) (_ Login, valid bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, valid := s.links.find(SumOf(code))
	delete(s.links, SumOf(code))
	return found.Login, valid
}

// Begin returns the secret of a new session. After an error, that lasts only until a restart.
func (s *Store) Begin(login Login) (secret string, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	secret = s.sessions.add(grant{login, time.Now().Add(SessionLife)})
	return secret, s.save()
}

// Use finds a session, and puts its end off.
func (s *Store) Use(secret string) (_ Login, valid bool) {
	sum := SumOf(secret)
	s.mu.Lock()
	defer s.mu.Unlock()
	found, valid := s.sessions.find(sum)
	if valid && time.Until(found.Expires) < SessionLife-24*time.Hour {
		s.sessions[sum] = grant{found.Login, time.Now().Add(SessionLife)}
		_ = s.save() // after a restart it would end sooner
	}
	return found.Login, valid
}

// End ends a session. After an error, a restart brings it back.
func (s *Store) End(secret string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, SumOf(secret))
	return s.save()
}

// EndAll ends a user's sessions and links.
func (s *Store) EndAll(user string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	theirs := func(_ jobs.Sum, g grant) bool { return g.User == user }
	maps.DeleteFunc(s.links, theirs)
	maps.DeleteFunc(s.sessions, theirs)
	return s.save()
}

func (s *Store) save() error {
	data, _ := json.Marshal(file{version, s.sessions}) // plain data always encodes
	return plainfile.PublishSynced(s.path, data, 0o600)
}

func (g grants) find(sum jobs.Sum) (grant, bool) {
	if found := g[sum]; time.Now().Before(found.Expires) {
		return found, true
	}
	return grant{}, false
}

// add drops what has expired, and the user's oldest if they have too many.
func (g grants) add(next grant) (secret string) {
	var theirs []jobs.Sum
	for sum, other := range g {
		if time.Now().After(other.Expires) {
			delete(g, sum)
		} else if other.User == next.User {
			theirs = append(theirs, sum)
		}
	}
	if len(theirs) >= maxEach {
		delete(g, slices.MinFunc(theirs, func(a, b jobs.Sum) int { return g[a].Expires.Compare(g[b].Expires) }))
	}
	secret = rand.Text()
	g[SumOf(secret)] = next
	return secret
}
