package api

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// rig reads devices such as "probe:p1:A", which are a class, an id and a group.
func rig(text string) (devices []Device) {
	for entry := range strings.FieldsSeq(text) {
		parts := strings.Split(entry, ":")
		devices = append(devices, Device{Class: parts[0], ID: parts[1], State: Free, Topology: Topology{Group: parts[2]}})
	}
	return devices
}

// matched takes tasks separated by |, each with requests separated by spaces.
func matched(t *testing.T, devices []Device, text string) string {
	t.Helper()
	var tasks [][]Request
	for task := range strings.SplitSeq(text, "|") {
		var requests []Request
		for short := range strings.FieldsSeq(task) {
			request, err := ParseRequest(short)
			if err != nil {
				t.Fatal(err)
			}
			requests = append(requests, request)
		}
		tasks = append(tasks, requests)
	}
	picks, err := Match(devices, tasks...)
	if err != nil {
		return strings.TrimPrefix(err.Error(), ErrUnavailable.Error()+": ")
	}
	return fmt.Sprint(picks)
}

func TestSameBindsTheRequestsOfOneTask(t *testing.T) {
	const both, crossed = "probe,same:group tty,same:group", "probe:p1:A probe:p2:B tty:t1:B tty:t2:A"
	for _, c := range []struct{ devices, tasks, want string }{
		{crossed, both, "[[p1] [t2]]"},
		{crossed, "probe,same:group tty", "[[p1] [t1]]"},
		{crossed, "probe,same:group | tty,same:group", "[[p1] [t1]]"},
		{crossed, "probe,same:group tty,same:group,prefer:id=t1", "[[p2] [t1]]"},
		{crossed, both + "|probe,same:group,id=p1 tty,same:group", "[[p2] [t1] [p1] [t2]]"},
		{"probe:p1:A probe:p2:B tty:t1:B", both, "[[p2] [t1]]"},
		{"probe:p1:A tty:t1:B", both, "there are enough for each request, but not all with the same group"},
		{"probe:p1: tty:t1:", both, "there are enough for each request, but not all with the same group"},
		{"probe:p1:A", both, "1 of class tty wanted, 0 free"},
	} {
		if got := matched(t, rig(c.devices), c.tasks); got != c.want {
			t.Errorf("%s on %s: got %s, want %s", c.tasks, c.devices, got, c.want)
		}
	}
}

func TestNamesTheLastUseAndTheNearestMiss(t *testing.T) {
	devices := rig("board:b1:A board:b2:B board:b3:B")
	devices[0].LastUsed = time.Now()
	devices[1].State, devices[1].Reason = Cordoned, "it smokes"
	devices[2].Name = "ernie"
	for request, want := range map[string]string{
		"board":                    "[[b3]]",
		"board,id!=ernie":          "[[b1]]",
		"board,id!~ern*":           "[[b1]]",
		"board,id~ern*":            "[[b3]]",
		"board,id=b3":              "[[b3]]",
		"board,id=b2":              "1 of class board wanted, 0 free; b2: it is cordoned (it smokes)",
		"board,id=ernie,group=C":   "1 of class board wanted, 0 free; ernie: its group is B, which fails group=C",
		"board,id!=b3,name=ernie":  "1 of class board wanted, 0 free; b1: it has no attribute name",
		"board,prefer:id=b1 board": "[[b1] [b3]]",
	} {
		if got := matched(t, devices, request); got != want {
			t.Errorf("%s: got %s, want %s", request, got, want)
		}
	}
}
