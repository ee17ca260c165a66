package runner

import (
	"math"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/internal/leaf/size"
)

// Totals rounds a measurement to what is worth reporting.
func Totals(u cgroup.Usage) api.Usage {
	return api.Usage{CPUTime: api.Duration(u.CPU.Round(time.Millisecond)), PeakMem: MiB(u.PeakMemory)}
}

// MiB has one decimal.
func MiB(bytes int64) float64 { return math.Round(float64(bytes)/size.MiB*10) / 10 }
