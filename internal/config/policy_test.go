package config

import (
	"crypto/sha256"
	"os"
	"strings"
	"testing"
	"time"
)

func TestThePolicyOfTheManual(t *testing.T) {
	manual, _ := os.ReadFile("../../docs/reference/scheduler.md")
	_, text, _ := strings.Cut(string(manual), "```yaml\n")
	text, _, _ = strings.Cut(text, "```")
	p, err := ParsePolicy("policy", []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")))
	if vision := p.Projects["vision"]; err != nil || vision.Weight != 2 || vision.Members[1] != "@vision" || p.Projects["urgent"].Priority != 10 ||
		p.Projects["urgent"].Weight != 1 || p.Tokens[sha256.Sum256([]byte("test"))] != "alice" || p.LostAfter != 15*time.Minute {
		t.Errorf("got %+v, %v", p, err)
	}
}

func TestPolicyMistakes(t *testing.T) {
	sum := strings.Repeat("0", 64)
	for text, want := range map[string]string{
		"project: {}":                        "policy:1: project: unknown key",
		"projects: {a: {members: alice}}":    "projects.a.members: expected a list",
		`users: {"@lab": {}}`:                "one user",
		`admins: ["ops, bob"]`:               "one user or @group",
		"admins: [@wheel]":                   "put quotes",
		"projects: {a b: {}}":                "may use only",
		"user_quota: {gpu: 1}":               "user_quota.gpu: unknown key",
		"user_quota: {devices: {gpu: -1}}":   "expected a whole number from 0 up",
		"users: {a: {quota: {cpus: .nan}}}":  "expected a number from 0 up",
		"users: {a: {weight: 0}}":            "expected a number from 0.001",
		"users: {a: {weight: .nan}}":         "expected a number from 0.001",
		"users: {a: {token_sha256: sesame}}": "expected the 64 hexadecimal digits",
		"users: {a: {token_sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855}}": "an empty token",
		"users: {a: {token_sha256: " + sum + "}, b: {token_sha256: " + sum + "}}":                      "a has the same token",
	} {
		if _, err := ParsePolicy("policy", []byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
