package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/hostapi"
	"github.com/hotbay/hotbay/internal/jobs"
)

// leaseCPUs is as for "hotbay lease".
const leaseCPUs = 0.25

type deviceView struct {
	tile
	Host *jobs.Agent
	// MayPower is true for its holder and for an admin.
	MayPower     bool
	Reservations []api.Reservation
}

// device is the one in the URL. Several agents may have one hostname, as for a while after a reboot.
// If none of them has the device, the agent is set all the same.
func (v visit) device() (*jobs.Agent, api.Device, error) {
	host, name := v.PathValue("agent"), v.PathValue("device")
	cluster, err := v.cluster()
	if err != nil {
		return nil, api.Device{}, err
	}
	var agent *jobs.Agent
	var device api.Device
	for i := range cluster.Agents {
		a := &cluster.Agents[i]
		if a.Hostname != host && a.ID != host {
			continue
		}
		d, has := api.Report{Devices: a.Devices, Missing: a.Missing}.Find(name)
		if agent == nil || has && (device.ID == "" || agent.Unavailable != "") {
			agent, device = a, d
		}
	}
	switch {
	case agent == nil:
		err = refuse(http.StatusNotFound, "there is no host %.80q", host)
	case device.ID == "":
		err = refuse(http.StatusNotFound, "host %s has no device %.80q now", agent.Hostname, name)
	}
	return agent, device, err
}

// deviceOrTrace makes do with an id, so that a device that has been pulled still has its page and its history.
func (v visit) deviceOrTrace() (*jobs.Agent, api.Device, error) {
	a, d, err := v.device()
	if id := v.PathValue("device"); err != nil && a != nil && api.ValidID(id) {
		return a, api.Device{ID: id, State: api.Missing, Reason: "no device with this id is plugged in"}, nil
	}
	return a, d, err
}

func loadDevice(v visit) (view, error) {
	const holders = 100
	a, d, err := v.deviceOrTrace()
	if err != nil {
		return view{}, err
	}
	page := deviceView{tile: tileWith(v, a, &d, holders), Host: a}
	page.MayPower = v.Admin || v.Operator || slices.ContainsFunc(page.Holders, func(h holder) bool { return h.Job.User == v.User })
	for _, r := range a.Reservations {
		if r.Covers(d) {
			page.Reservations = append(page.Reservations, r)
		}
	}
	return view{template: "device", title: d.NameOrID(), data: page}, nil
}

func lease(v visit) (outcome, error) {
	a, d, err := v.device()
	length, badLength := v.duration("for")
	if err := cmp.Or(err, badLength); err != nil {
		return outcome{}, err
	}
	onHost, err := jobs.ParseWhere("hostname=" + a.Hostname)
	if err != nil {
		return outcome{}, refuse(http.StatusBadRequest, "%v", err)
	}
	job, err := v.api.Submit(v.Context(), jobs.Request{
		Name: "lease", Lease: api.Duration(length), Command: jobs.LeaseCommand(), Project: v.field("project"),
		Devices: []api.Request{{Class: d.Class, IDs: []string{d.NameOrID()}}}, Where: []api.Constraint{onHost},
		CPUs: leaseCPUs, Mem: jobs.DefaultMem, Retries: jobs.DefaultRetries,
	})
	return outcome{Message: fmt.Sprintf("The lease is job %d.", job.ID), Next: fmt.Sprint("/jobs/", job.ID)}, err
}

func power(v visit) (outcome, error) {
	a, d, err := v.device()
	if err != nil {
		return outcome{}, err
	}
	action := api.PowerAction(v.field("action"))
	done := outcome{Message: fmt.Sprintf("%s has been switched %s.", d.NameOrID(), action)}
	if action == api.PowerCycle {
		done.Message = d.NameOrID() + " has been switched off and on."
	}
	return done, v.api.Power(v.Context(), jobs.PowerRequest{Device: d.ID, Action: action, Agent: a.ID})
}

func cordon(v visit) (outcome, error) {
	a, d, err := v.device()
	if err != nil {
		return outcome{}, err
	}
	done, err := v.api.Host(a.ID).Cordon(v.Context(), d.ID, hostapi.Cordon{Reason: v.field("reason")})
	if len(done.Holders) > 0 {
		return outcome{Message: d.NameOrID() + " is cordoned. Its holder runs on."}, err
	}
	return outcome{Message: d.NameOrID() + " is cordoned."}, err
}

func uncordon(v visit) (outcome, error) {
	a, d, err := v.device()
	if err != nil {
		return outcome{}, err
	}
	return outcome{Message: d.NameOrID() + " is no longer cordoned."}, v.api.Host(a.ID).Uncordon(v.Context(), d.ID)
}
