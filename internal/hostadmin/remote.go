package hostadmin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/executor/account"
	"github.com/hotbay/hotbay/internal/history"
	"github.com/hotbay/hotbay/internal/hostapi"
)

// maxEvents keeps a device's history within an executor's memory.
const maxEvents = 2000

// Remote serves the requests that come through a framework. Its process is root, so
// the kernel keeps nobody out, and it asks the config who the owners are.
type Remote struct {
	Host Host
	Log  *slog.Logger
}

// Serve answers one request. It is safe for concurrent use.
func (r Remote) Serve(ctx context.Context, stream io.ReadWriter) {
	hostapi.Serve(stream, func(request hostapi.Request) hostapi.Answer {
		if !request.Admin && !isOwner(ctx, r.Host.Config.Current().Owners, request.User) {
			return hostapi.Answer{Denied: true, Error: fmt.Sprintf(
				"only an admin and the owners in its %s can do this, and %.80s is not one", r.Host.Config.Path(), request.User)}
		}
		answer, err := r.carryOut(ctx, request)
		if err != nil {
			return hostapi.Answer{Error: err.Error()}
		}
		return answer
	})
}

func (r Remote) carryOut(ctx context.Context, request hostapi.Request) (answer hostapi.Answer, err error) {
	logChange := func(what, name string) {
		if err == nil {
			r.Log.Info(what, "id", name, "user", request.User)
		}
	}
	switch h := r.Host; {
	case request.Cordon != nil:
		answer.Cordoned, err = h.Cordon(ctx, request.Cordon.Device, request.Cordon.How)
		logChange("a device is cordoned", answer.Cordoned.Device)
	case request.Uncordon != "":
		err = h.Uncordon(ctx, request.Uncordon)
		logChange("a device is uncordoned", request.Uncordon)
	case request.History != "":
		answer.History, err = r.latestHistory(request.History)
	case request.Reserve != nil:
		answer.Reserved, err = h.Reserve(ctx, *request.Reserve)
		logChange("a reservation is made", answer.Reserved.Reservation.ID)
	case request.Unreserve != "":
		err = h.Unreserve(ctx, request.Unreserve)
		logChange("a reservation is cancelled", request.Unreserve)
	case request.Reservations:
		answer.Reservations, err = h.Reservations(ctx)
	case request.Reclaim != nil:
		answer.Reclaiming, err = h.Reclaim(ctx, *request.Reclaim)
		logChange("a reclaim has begun", answer.Reclaiming.Reclaim.ID)
	default:
		err = errors.New("the request asks for nothing")
	}
	return answer, err
}

func (r Remote) latestHistory(device string) (past hostapi.History, err error) {
	c := r.Host.Config.Current()
	past.Events, past.Omitted, past.Unread, err = history.Latest(c.StateDir, c.DeviceID(device), maxEvents)
	past.Events = append([]history.Event{}, past.Events...)
	return past, err
}

// isOwner goes by this host's accounts and groups. owners has users, and groups after an @.
func isOwner(ctx context.Context, owners []string, name string) bool {
	if len(owners) == 0 {
		return false
	}
	user, err := account.Lookup(ctx, name)
	return err == nil && slices.ContainsFunc(owners, func(owner string) bool {
		if group, isGroup := strings.CutPrefix(owner, "@"); isGroup {
			gid, err := account.LookupGroup(ctx, group)
			return err == nil && (gid == user.GID || slices.Contains(user.Groups, gid))
		}
		listed, err := account.Lookup(ctx, owner)
		return err == nil && listed.UID == user.UID
	})
}
