package server

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/executor/account"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/strictjson"
)

// stallTimeout is how long an upload may pause. It may take any time in all.
const stallTimeout = time.Minute

// call is a request whose caller is known.
type call struct {
	*http.Request
	w      http.ResponseWriter
	caller account.Account
}

func (c call) body() ([]byte, error) {
	data, err := io.ReadAll(http.MaxBytesReader(c.w, c.Body, jobs.MaxRequestSize))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the request is too large: the limit is %d KiB", jobs.MaxRequestSize>>10)
	}
	return data, invalid(err)
}

func (c call) id() (jobs.ID, error) {
	id, err := jobs.ParseID(c.PathValue("id"))
	return id, invalid(err)
}

// number reads a parameter of the query.
func (c call) number(name string, fallback int64) (int64, error) {
	text := c.URL.Query().Get(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return 0, refuse(http.StatusBadRequest, "%s: %.40q is not a whole number from 0 up", name, text)
	}
	return n, nil
}

// name reads a part of the path that is the id or the name of something on a host.
func (c call) name(part string) (string, error) {
	name := c.PathValue(part)
	if !api.ValidID(name) {
		return "", refuse(http.StatusBadRequest, "%.80q cannot name a %s", name, part)
	}
	return name, nil
}

// decode reads a body that is required.
func decode[Document any](c call, document *Document) error {
	data, err := c.body()
	if err != nil {
		return err
	}
	return invalid(strictjson.Decode(data, document))
}

// decodeOptional leaves the document as it is where the body says nothing.
func decodeOptional[Document any](c call, document *Document) error {
	data, err := c.body()
	if err != nil || len(data) == 0 {
		return err
	}
	return invalid(strictjson.Decode(data, document))
}

// reply always returns nil, as the last step of a handler.
func reply[Document any](c call, status int, document Document) error {
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_ = json.NewEncoder(c.w).Encode(document) // the caller may have hung up
	return nil
}

func (c call) extendDeadlines() {
	controller, deadline := http.NewResponseController(c.w), time.Now().Add(stallTimeout)
	_ = controller.SetReadDeadline(deadline) // a closed connection fails in any case
	_ = controller.SetWriteDeadline(deadline)
}

// replyEmpty ends a handler that has nothing to say if its last step has succeeded.
func replyEmpty(c call, err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}
