package api

import (
	"fmt"
	"maps"
	"math"
	"slices"
)

// Figures are what has last been measured of one device, by name. They change all
// the time, so they are in no [Report].
type Figures map[string]float64

// The figures that Hotbay's commands show. A plug-in may give others too.
const (
	// FigureUtilization is the part of the time for which the device was busy, from 0 to 1.
	FigureUtilization = "utilization"
	FigureMemoryUsed  = "memory_used_bytes"
	FigureTemperature = "temperature_celsius"
)

// maxFigures is for one device.
const maxFigures = 64

func checkFigures(byDevice map[string]Figures) error {
	if len(byDevice) > MaxDevices {
		return fmt.Errorf("figures: they are for %d devices, and the limit is %d", len(byDevice), MaxDevices)
	}
	for _, id := range slices.Sorted(maps.Keys(byDevice)) {
		if !ValidID(id) {
			return fmt.Errorf("figures: %.80q is not a device's id", id)
		} else if err := byDevice[id].check(); err != nil {
			return fmt.Errorf("figures.%s: %w", id, err)
		}
	}
	return nil
}

func (f Figures) check() error {
	if len(f) > maxFigures {
		return fmt.Errorf("there are %d, and the limit is %d", len(f), maxFigures)
	}
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if !ValidID(name) {
			return fmt.Errorf("%.80q cannot name a figure: use only A-Za-z0-9._-", name)
		} else if math.IsNaN(f[name]) || math.IsInf(f[name], 0) {
			return fmt.Errorf("%s is not a number", name)
		}
	}
	return nil
}
