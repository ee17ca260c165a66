package show

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/engine/agent"
)

// Event is one line.
func Event(event agent.Event) string {
	switch {
	case event.Message != nil:
		return "MESSAGE " + Text(string(event.Message.Data))
	case event.Failure != nil && event.Failure.Status.Signaled():
		return fmt.Sprintf("EXIT    the executor got signal %d", event.Failure.Status.Signal())
	case event.Failure != nil:
		return fmt.Sprintf("EXIT    the executor exited with status %d", event.Failure.Status.ExitStatus())
	}
	status := event.Update
	detail := status.Message
	if report, err := api.ParseReport(status.Data); err == nil {
		kind := "change"
		if report.Full {
			kind = "full"
		}
		detail = fmt.Sprintf("#%d %s: %s", report.Generation, kind, cmp.Or(strings.Join(Changes(report), ", "), "no devices"))
	} else if cause := status.Labels.Get(api.CauseLabel); cause != "" {
		detail = cause + ": " + detail
	} else if status.Healthy != nil && *status.Healthy {
		detail = "healthy"
	} else if devices := status.Labels.Get(api.DevicesLabel); devices != "" && detail == "" {
		detail = "with " + devices
	}
	return strings.TrimSpace(Text(fmt.Sprintf("UPDATE  %-8s  %-13s %s", status.TaskID.Value, status.State, detail)))
}
