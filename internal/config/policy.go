package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hotbay/hotbay/api"
)

// Policy is a scheduler's file on who may do what, and who goes first.
type Policy struct {
	// Admins and Members are user names, or group names after an @.
	Admins   []string
	Projects map[string]Project
	// Weights are by user. One that is missing is 1.
	Weights map[string]float64
	// Tokens gives the user for the SHA-256 of a token.
	Tokens map[[sha256.Size]byte]string

	// HalfLife is how fast past use stops counting against a share.
	HalfLife time.Duration
	// PromoteAfter is how long a user's oldest job waits before it goes first.
	PromoteAfter time.Duration
	// LostAfter is how long a job's agent may be unreachable.
	LostAfter time.Duration
	// MaxStored is how many bytes of files the scheduler stores for one user's jobs.
	MaxStored int64
	// MaxLease is the longest that a lease may last, with its extensions.
	MaxLease time.Duration
	// MaxGrace is the longest that a job may ask for between SIGTERM and SIGKILL.
	MaxGrace time.Duration

	// Quotas are by user. UserQuota has what those leave out.
	Quotas    map[string]Quota
	UserQuota Quota
}

// Project is a share of the cluster.
type Project struct {
	Members  []string
	Weight   float64
	Priority int
	Quota    Quota
}

// ParsePolicy reads a policy, with errors like those of [Parse].
func ParsePolicy(name string, data []byte) (Policy, error) {
	p := Policy{
		Projects: map[string]Project{}, Weights: map[string]float64{}, Tokens: map[[sha256.Size]byte]string{},
		HalfLife: 24 * time.Hour, PromoteAfter: time.Hour, LostAfter: 15 * time.Minute, MaxStored: 10 << 30, MaxLease: 8 * time.Hour,
		MaxGrace: 10 * time.Minute, Quotas: map[string]Quota{},
	}
	err := readDocument(name, data, func(root value) {
		root.fields(map[string]func(value){
			"version":       func(v value) { v.oneOf("1") },
			"admins":        func(v value) { p.Admins = v.list(member) },
			"projects":      func(v value) { v.each(p.readProject) },
			"users":         func(v value) { v.each(p.readUser) },
			"half_life":     func(v value) { p.HalfLife = v.duration() },
			"promote_after": func(v value) { p.PromoteAfter = v.duration() },
			"lost_after":    func(v value) { p.LostAfter = v.duration() },
			"max_lease":     func(v value) { p.MaxLease = v.duration() },
			"max_grace":     func(v value) { p.MaxGrace = v.wait() },
			"user_quota":    func(v value) { p.UserQuota = readQuota(v) },
			"max_stored":    func(v value) { p.MaxStored = int64(v.size()) },
		})
	})
	return p, err
}

func (p *Policy) readProject(name string, v value) {
	if !api.ValidID(name) {
		v.failf("a project's name may use only A-Za-z0-9._-")
	}
	project := Project{Weight: 1}
	v.fields(map[string]func(value){
		"members": func(v value) { project.Members = v.list(member) },
		"weight":  func(v value) { project.Weight = weight(v) },
		"quota":   func(v value) { project.Quota = readQuota(v) },
		"priority": func(v value) {
			project.Priority = parsed(v, "a whole number", func(text string) (int, bool) {
				n, err := strconv.Atoi(text)
				return n, err == nil
			})
		},
	})
	p.Projects[name] = project
}

func (p *Policy) readUser(name string, v value) {
	if !isMember(name) || name[0] == '@' {
		v.failf("expected the name of one user")
	}
	v.fields(map[string]func(value){
		"weight": func(v value) { p.Weights[name] = weight(v) },
		"quota":  func(v value) { p.Quotas[name] = readQuota(v) },
		"token_sha256": func(v value) {
			// The text is not shown, since it may be the token itself.
			sum, err := hex.DecodeString(v.text())
			if err != nil || len(sum) != sha256.Size {
				v.failf("expected the 64 hexadecimal digits that sha256sum prints")
			} else if key := [sha256.Size]byte(sum); key == sha256.Sum256(nil) {
				v.failf("this is the sum of an empty token")
			} else if other, taken := p.Tokens[key]; taken {
				v.failf("%s has the same token", other)
			} else {
				p.Tokens[key] = name
			}
		},
	})
}

func weight(v value) float64 {
	return parsed(v, "a number from 0.001 to 1000", func(text string) (float64, bool) {
		n, err := strconv.ParseFloat(text, 64)
		return n, err == nil && 0.001 <= n && n <= 1000
	})
}

func isMember(name string) bool { return name != "" && !strings.ContainsAny(name, " \t\n\f\r,:") }

func member(v value) string {
	return parsed(v, "one user or @group", func(text string) (string, bool) { return text, isMember(text) })
}

// OpenPolicy returns a function that gives the last good policy of a file that
// may be edited. With no path, that is the default one.
func OpenPolicy(path string, log *slog.Logger) (func() Policy, error) {
	if path == "" {
		policy, err := ParsePolicy(path, nil)
		return func() Policy { return policy }, err
	}
	seen := read(path)
	if seen.err != nil {
		return nil, fmt.Errorf("read the policy: %w", seen.err)
	}
	policy, err := ParsePolicy(path, seen.data)
	var mu sync.Mutex
	last, readAt := seen, time.Now()
	return func() Policy {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) < pollInterval {
			return policy
		}
		// A change counts once it has stood for two readings: see settleTime.
		now := read(path)
		settled := now.equal(last) && !now.equal(seen)
		last = now
		readAt = time.Now()
		if !settled {
			return policy
		}
		seen = now
		if edited, err := ParsePolicy(path, now.data); err == nil && now.err == nil {
			policy = edited
			log.Info("the policy was edited")
		} else {
			log.Error("the previous policy stays in force", "error", cmp.Or(now.err, err))
		}
		return policy
	}, err
}
