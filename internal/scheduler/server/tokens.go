package server

import (
	"cmp"
	"errors"
	"net/http"
	"os"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/executor/account"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/strictjson"
	"github.com/hotbay/hotbay/internal/scheduler/tokens"
)

// checkOperator leaves out the policy's admins, since whoever makes a token can act as its user.
func (c call) checkOperator() error {
	if uid, local := c.Context().Value(peerKey{}).(int); !local || uid != 0 && uid != os.Geteuid() {
		return refuse(http.StatusForbidden, "only root, or the scheduler's own user, manages tokens, and only on the scheduler's socket: try sudo on its host")
	}
	return nil
}

// token reads the user and the name from the body.
func (c call) token() (token jobs.Token, _ error) {
	if err := c.checkOperator(); err != nil {
		return token, err
	}
	data, err := c.body()
	if err := cmp.Or(err, invalid(strictjson.Decode(data, &token))); err != nil {
		return token, err
	} else if !api.ValidID(token.Name) {
		return token, refuse(http.StatusBadRequest, "a token's name may use only A-Za-z0-9._-")
	}
	return token, nil
}

func (s *Server) postToken(c call) error {
	token, err := c.token()
	if err != nil {
		return err
	}
	user, err := account.Lookup(c.Context(), token.User)
	if errors.Is(err, account.ErrUnknown) {
		return refuse(http.StatusBadRequest, "%v: jobs run as their user, so make the account first", err)
	} else if err != nil {
		return err
	}
	if token, err = s.Tokens.Issue(user.Name, token.Name); errors.Is(err, tokens.ErrTooMany) {
		return refuse(http.StatusTooManyRequests, "%v", err)
	} else if err != nil {
		return err
	}
	s.Log.Info("a token is issued", "user", token.User, "name", token.Name)
	token.URL = s.URL
	reply(c.w, http.StatusCreated, token)
	return nil
}

func (s *Server) postRevoke(c call) error {
	token, err := c.token()
	if err != nil {
		return err
	}
	if user, err := account.Lookup(c.Context(), token.User); err == nil { // the account may be gone
		token.User = user.Name
	}
	if found, err := s.Tokens.Revoke(token.User, token.Name); err != nil {
		return err
	} else if !found {
		return refuse(http.StatusNotFound, "%.80q has no token named %s", token.User, token.Name)
	}
	s.Log.Info("a token is revoked", "user", token.User, "name", token.Name)
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *Server) getTokens(c call) error {
	err := c.checkOperator()
	if err == nil {
		reply(c.w, http.StatusOK, jobs.Tokens{Tokens: s.Tokens.List()})
	}
	return err
}
