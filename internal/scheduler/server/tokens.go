package server

import (
	"errors"
	"log/slog"
	"net/http"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/executor/account"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/tokens"
)

// tokenRoutes issue and revoke tokens.
type tokenRoutes struct {
	store *tokens.Store
	// url is where a token is good.
	url string
	log *slog.Logger
}

func (r tokenRoutes) routes() routes {
	return routes{
		"POST /v1/tokens":        r.postToken,
		"POST /v1/tokens/revoke": r.postRevoke,
		"GET /v1/tokens":         r.getTokens,
	}
}

// readToken reads the user and the name from the body.
func readToken(c call) (token jobs.Token, _ error) {
	if err := c.checkOperator(); err != nil {
		return token, err
	}
	if err := decode(c, &token); err != nil {
		return token, err
	} else if !api.ValidID(token.Name) {
		return token, refuse(http.StatusBadRequest, "a token's name may use only A-Za-z0-9._-")
	}
	return token, nil
}

func (r tokenRoutes) postToken(c call) error {
	token, err := readToken(c)
	if err != nil {
		return err
	}
	user, err := account.Lookup(c.Context(), token.User)
	if errors.Is(err, account.ErrUnknown) {
		return refuse(http.StatusBadRequest, "%v: jobs run as their user, so make the account first", err)
	} else if err != nil {
		return err
	}
	if token, err = r.store.Issue(user.Name, token.Name); errors.Is(err, tokens.ErrTooMany) {
		return refuse(http.StatusTooManyRequests, "%v", err)
	} else if err != nil {
		return err
	}
	r.log.Info("a token is issued", "user", token.User, "name", token.Name)
	token.URL = r.url
	return reply(c, http.StatusCreated, token)
}

func (r tokenRoutes) postRevoke(c call) error {
	token, err := readToken(c)
	if err != nil {
		return err
	}
	if user, err := account.Lookup(c.Context(), token.User); err == nil { // the account may be gone
		token.User = user.Name
	}
	if found, err := r.store.Revoke(token.User, token.Name); err != nil {
		return err
	} else if !found {
		return refuse(http.StatusNotFound, "%.80q has no token named %s", token.User, token.Name)
	}
	r.log.Info("a token is revoked", "user", token.User, "name", token.Name)
	return replyEmpty(c, nil)
}

func (r tokenRoutes) getTokens(c call) error {
	if err := c.checkOperator(); err != nil {
		return err
	}
	return reply(c, http.StatusOK, jobs.Tokens{Tokens: r.store.List()})
}
