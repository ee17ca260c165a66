package hostadmin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/executor/account"
	"github.com/hotbay/hotbay/internal/hostapi"
)

func newID(length int) string { return "r-" + strings.ToLower(rand.Text()[:length]) }

// Reserve implements [hostapi.Host].
func (h Host) Reserve(ctx context.Context, request hostapi.Reserve) (hostapi.Reserved, error) {
	c, r := h.Config.Current(), request.Reservation
	r.ID = cmp.Or(r.ID, newID(6))
	r.Phase, r.Room, r.Aliases = "", false, nil // only reports have these
	r.Devices = slices.Clone(r.Devices)
	for i, device := range r.Devices {
		r.Devices[i] = c.DeviceID(device)
	}
	if name := h.missing(r, h.report()); name != "" && !request.Force {
		return hostapi.Reserved{}, fmt.Errorf("this host has no %s: see hotbay devices, or pass --force", name)
	} else if err := h.Registry.Reserve(r); err != nil {
		return hostapi.Reserved{}, err
	}
	made := hostapi.Reserved{Reservation: r, Warnings: unknownUsers(ctx, r.Users), Staying: staying(r, h.report())}
	if c.Slurm != nil && c.Slurm.Node != "" {
		made.Warnings = append(made.Warnings, "Slurm's jobs ignore this reservation: to keep them off too, use scontrol create reservation")
	}
	return made, nil
}

// missing names what the reservation covers and the host does not have, or is "".
func (h Host) missing(r api.Reservation, report api.Report) string {
	if _, configured := h.Config.Current().Chain.Classes[r.Class]; r.Class != "" && !configured && !slices.ContainsFunc(report.Devices, r.Covers) {
		return fmt.Sprintf("class %.80q", r.Class)
	}
	for _, id := range r.Devices {
		if _, has := report.Find(id); !has {
			return fmt.Sprintf("device %.80q", id)
		}
	}
	return ""
}

// unknownUsers also warns of a uid, since owners are matched by name.
func unknownUsers(ctx context.Context, names []string) (warnings []string) {
	const mostLookedUp = 100
	for _, name := range names[:min(len(names), mostLookedUp)] {
		if user, err := account.Lookup(ctx, name); err != nil || user.Name != name {
			warnings = append(warnings, fmt.Sprintf("this host has no user named %.80q, so no task is that owner's yet", name))
		}
	}
	return warnings
}

func staying(r api.Reservation, report api.Report) (list []hostapi.Holding) {
	for _, d := range report.Devices {
		for _, holder := range d.Holders {
			if r.Covers(d) && !slices.ContainsFunc(report.Borrowers, func(b api.Borrower) bool { return b.Holder.Task == holder.Task }) {
				list = append(list, hostapi.Holding{Task: holder.Task, Device: d.NameOrID()})
			}
		}
	}
	return list
}

// Unreserve implements [hostapi.Host].
func (h Host) Unreserve(_ context.Context, id string) error { return h.Registry.Unreserve(id) }

// Reservations implements [hostapi.Host].
func (h Host) Reservations(context.Context) (hostapi.Reservations, error) {
	report := h.report()
	return hostapi.Reservations{
		Reservations: append([]api.Reservation{}, report.Reservations...),
		Borrowers:    append([]api.Borrower{}, report.Borrowers...),
		Reclaims:     append([]api.Reclaim{}, report.Reclaims...),
	}, nil
}

// Reclaim implements [hostapi.Host].
func (h Host) Reclaim(ctx context.Context, request hostapi.Reclaim) (hostapi.Reclaiming, error) {
	if err := request.Check(); err != nil {
		return hostapi.Reclaiming{}, err
	}
	report := h.report()
	reclaim, err := h.startReclaim(ctx, request, report)
	if err != nil {
		return hostapi.Reclaiming{}, err
	} else if reclaim.State == api.Refused {
		return hostapi.Reclaiming{}, errors.New(reclaim.Reason)
	}
	// The earlier report still has those that have left at once.
	return hostapi.Reclaiming{Reclaim: reclaim, Victims: hostapi.VictimsOf(reclaim, report.Borrowers)}, nil
}

func (h Host) startReclaim(ctx context.Context, request hostapi.Reclaim, report api.Report) (api.Reclaim, error) {
	demand := api.Demand{ID: newID(10), Devices: slices.Clone(request.Devices), CPUs: request.CPUs, Mem: request.Mem}
	hold := time.Duration(request.Hold)
	var ids []string
	for _, r := range report.Reservations {
		if r.Phase != api.Ahead && (request.Reservation == "" || request.Reservation == r.ID) {
			ids = append(ids, r.ID)
			demand.Owner = api.Claimant{User: first(r.Users), Project: first(r.Projects), Role: first(r.Roles)}
		}
	}
	switch {
	case ids == nil:
		return api.Reclaim{}, errors.New("no such reservation is in force: see hotbay reserve list")
	case demand.Empty():
		return h.Registry.ReclaimAll(ctx, demand.ID, ids, hold)
	case len(ids) > 1:
		return api.Reclaim{}, errors.New("name one of the reservations " + strings.Join(ids, ", "))
	}
	demand.Reservation = ids[0]
	for i, wanted := range demand.Devices {
		if h.missing(api.Reservation{Class: wanted.Class}, report) == "" {
			continue
		}
		// What is not a class may be the id or the name of a device.
		j := slices.IndexFunc(report.Devices, func(d api.Device) bool { return d.Is(wanted.Class) })
		if j < 0 {
			return api.Reclaim{}, fmt.Errorf("--device: this host has no class or device %.80q", wanted.Class)
		}
		demand.Devices[i] = api.Request{Class: report.Devices[j].Class, IDs: []string{report.Devices[j].ID}}
	}
	// A reclaim that fails this check could be stored, and never read.
	if err := (api.Reclaim{Demand: demand, State: api.Evicting}).Check(); err != nil {
		return api.Reclaim{}, err
	}
	return h.Registry.Reclaim(ctx, "", demand, hold)
}

func first(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return names[0]
}
