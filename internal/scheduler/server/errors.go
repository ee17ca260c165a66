package server

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/admission"
	"github.com/hotbay/hotbay/internal/scheduler/filestore"
	"github.com/hotbay/hotbay/internal/scheduler/queue"
	"github.com/hotbay/hotbay/internal/scheduler/store"
)

func refuse(status int, format string, args ...any) error {
	return &jobs.Refusal{Status: status, Message: fmt.Sprintf(format, args...)}
}

// invalid blames the request for an error, if there is one.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return refuse(http.StatusBadRequest, "%v", err)
}

func statusOf(err error) int {
	var refusal *jobs.Refusal
	switch {
	case errors.As(err, &refusal):
		return refusal.Status
	case errors.As(err, new(queue.NotFoundError)):
		return http.StatusNotFound
	case errors.As(err, new(queue.NotOwnerError)):
		return http.StatusForbidden
	case errors.As(err, new(queue.LimitError)), errors.As(err, new(admission.LimitError)):
		return http.StatusTooManyRequests
	case errors.As(err, new(filestore.InvalidError)), errors.As(err, new(queue.InvalidError)):
		return http.StatusBadRequest
	case errors.As(err, new(filestore.FullError)), errors.As(err, new(store.FullError)):
		return http.StatusInsufficientStorage
	case errors.Is(err, filestore.ErrMissing), errors.As(err, new(queue.StateError)):
		return http.StatusConflict
	default:
		return http.StatusInternalServerError
	}
}
