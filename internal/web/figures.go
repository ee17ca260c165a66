package web

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
)

const figuresInterval = 3 * time.Second

// gauge is one measurement.
type gauge struct {
	Label, Value string
	// Percent is negative if there is no limit.
	Percent int
}

func gaugeOf(label, value string, used, limit float64) gauge {
	if limit <= 0 {
		return gauge{label, value, -1}
	}
	return gauge{label, value, int(min(100, 100*used/limit))}
}

func deviceGauges(prefix string, figures api.Figures) (gauges []gauge) {
	for _, name := range slices.Sorted(maps.Keys(figures)) {
		switch value := figures[name]; name {
		case api.FigureUtilization:
			gauges = append(gauges, gaugeOf(prefix+"busy", fmt.Sprintf("%.0f%%", 100*value), value, 1))
		case api.FigureMemoryUsed:
			gauges = append(gauges, gaugeOf(prefix+"memory", byteSize(int64(value)), 0, 0))
		case api.FigureTemperature:
			gauges = append(gauges, gaugeOf(prefix+"temperature", fmt.Sprintf("%.0f °C", value), 0, 0))
		default:
			gauges = append(gauges, gaugeOf(prefix+name, strconv.FormatFloat(value, 'g', 6, 64), 0, 0))
		}
	}
	return gauges
}

func usageGauges(u api.Usage) []gauge {
	return []gauge{gaugeOf("CPU time", span(time.Duration(u.CPUTime)), 0, 0), gaugeOf("peak memory", mebibytes(u.PeakMem), 0, 0)}
}

func figuresView(gauges []gauge) view {
	return view{template: "figures", data: gauges, again: figuresInterval}
}

// loadDeviceFigures is left to the page's events, since a measurement takes half a second.
func loadDeviceFigures(v visit) (view, error) {
	a, d, err := v.device()
	if err != nil || !wantsEvents(v.Request) {
		return view{}, nil // the main part says what is wrong
	}
	measured, _ := v.api.Figures(v.Context(), a.ID) // most devices have none in any case
	if len(measured.Figures[d.ID]) == 0 {
		return view{}, nil
	}
	return figuresView(deviceGauges("", measured.Figures[d.ID])), nil
}

func loadJobFigures(v visit) (view, error) {
	job, err := v.job()
	switch {
	case err != nil || job.Array != nil || job.Slurm != nil:
		return view{}, err
	case job.State.Ended() && job.Last().Usage != (api.Usage{}):
		return view{template: "figures", data: usageGauges(job.Last().Usage)}, nil
	case job.State != jobs.Running || !wantsEvents(v.Request):
		return view{again: figuresInterval}, nil
	}
	top, err := v.api.Top(v.Context(), jobs.TopFilter{Job: job.ID})
	if err == nil && len(top.Unmeasured) > 0 {
		return view{template: "note", data: sentence("its usage is not known: " + top.Unmeasured[0].Reason)}, nil
	} else if err != nil || len(top.Jobs) == 0 {
		return view{again: figuresInterval}, err
	}
	u := top.Jobs[0]
	gauges := append([]gauge{
		gaugeOf("CPUs", fmt.Sprintf("%.2f of %g", u.CPUs, u.GivenCPUs), u.CPUs, u.GivenCPUs),
		gaugeOf("memory", mebibytes(u.Mem)+" of "+mebibytes(u.GivenMem), u.Mem, u.GivenMem),
	}, usageGauges(u.Usage)...)
	for _, d := range u.Devices {
		gauges = append(gauges, deviceGauges(cmp.Or(d.Name, d.ID)+" ", d.Figures)...)
	}
	return figuresView(gauges), nil
}
