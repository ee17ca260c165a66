package amd

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/outside"
	"github.com/hotbay/hotbay/internal/leaf/pathwatch"
)

func readNumber(path ...string) (n uint64, known bool) {
	text, _ := os.ReadFile(filepath.Join(path...))
	n, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	return n, err == nil
}

// figuresOf gives a partition only the temperature, since the driver counts the rest for the whole GPU.
func (p Plugin) figuresOf(address string, whole bool) api.Figures {
	dir, figures := p.path("sys/bus/pci/devices/"+address), api.Figures{}
	if percent, known := readNumber(dir, "gpu_busy_percent"); known && whole {
		figures[api.FigureUtilization] = float64(percent) / 100
	}
	if bytes, known := readNumber(dir, "mem_info_vram_used"); known && whole {
		figures[api.FigureMemoryUsed] = float64(bytes)
	}
	// The first is at the chip's edge, and the second at its hottest spot. Not every GPU has both.
	sensors, _ := filepath.Glob(pathwatch.Literal(dir) + "/hwmon/*/temp[12]_input")
	for _, sensor := range sensors {
		if millidegrees, known := readNumber(sensor); known {
			figures[api.FigureTemperature] = float64(millidegrees) / 1000
			break
		}
	}
	return figures
}

// outsiders returns, by KFD's gpu_id, the processes that are no task's and have a queue there.
func (p Plugin) outsiders() map[uint64][]outside.Process {
	users, dir := map[uint64][]outside.Process{}, p.path("sys/class/kfd/kfd/proc")
	entries, _ := os.ReadDir(dir) // an old driver has none
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		process, isOutside := outside.Find(p.path("proc"), pid)
		queues, _ := filepath.Glob(pathwatch.Literal(filepath.Join(dir, entry.Name())) + "/queues/*/gpuid")
		for _, queue := range queues {
			if gpu, known := readNumber(queue); known && isOutside {
				users[gpu] = append(users[gpu], process)
			}
		}
	}
	return users
}
