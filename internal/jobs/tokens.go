package jobs

import (
	"strings"
	"time"
)

// Token lets its user call the scheduler over TCP. A user's tokens differ by name.
type Token struct {
	User   string    `json:"user"`
	Name   string    `json:"name"`
	Issued time.Time `json:"issued,omitzero"`
	// Secret is only in the answer to POST /v1/tokens, and so is URL, if the scheduler is on TCP.
	Secret string `json:"token,omitzero"`
	URL    string `json:"url,omitzero"`
}

// Tokens is the answer to GET /v1/tokens.
type Tokens struct {
	Tokens []Token `json:"tokens"`
}

const secretPrefix = "hotbay_"

// NewSecret adds the pin of the scheduler's key to a random text. A client can then
// trust the scheduler with no file of certificates. pin may be empty.
func NewSecret(random, pin string) string {
	return strings.TrimSuffix(secretPrefix+random+"."+pin, ".")
}

// PinOf is "" for a secret that has none.
func PinOf(secret string) string {
	if _, pin, _ := strings.Cut(strings.TrimSpace(secret), "."); strings.HasPrefix(strings.TrimSpace(secret), secretPrefix) {
		return pin
	}
	return ""
}
