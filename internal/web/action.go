package web

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
)

// action carries a form out, through the API.
type action func(visit) (outcome, error)

// outcome is the answer to a form that a script has sent. Without a script, the browser goes to Next or back.
type outcome struct {
	Message string `json:"message"`
	Next    string `json:"next,omitzero"`
}

func wantsJSON(r *http.Request) bool { return r.Header.Get("Accept") == "application/json" }

func (act action) serve(w http.ResponseWriter, v visit) error {
	if err := v.ParseForm(); err != nil {
		return refuse(http.StatusBadRequest, "the form is malformed, or larger than %d KiB", maxForm>>10)
	}
	switch done, err := act(v); {
	case err != nil:
		return err
	case wantsJSON(v.Request):
		writeOutcome(w, http.StatusOK, done)
	case done.Next != "":
		http.Redirect(w, v.Request, done.Next, http.StatusSeeOther)
	default:
		http.Redirect(w, v.Request, ownPath(v.Referer()), http.StatusSeeOther)
	}
	return nil
}

func writeOutcome(w http.ResponseWriter, status int, done outcome) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(done) // the browser may have hung up
}

func (v visit) field(name string) string { return strings.TrimSpace(v.PostFormValue(name)) }

// duration reads a field that must be more than zero.
func (v visit) duration(name string) (time.Duration, error) {
	var d api.Duration
	if err := d.UnmarshalText([]byte(v.field(name))); err != nil || d <= 0 {
		return 0, refuse(http.StatusBadRequest, "%.40q is not a duration such as 30m or 2h", v.field(name))
	}
	return time.Duration(d), nil
}
