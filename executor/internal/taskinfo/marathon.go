package taskinfo

import (
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// The labels of a Marathon app, besides [api.DevicesLabel].
const (
	waitLabel  = "hotbay.wait"
	userLabel  = "hotbay.user"
	imageLabel = "hotbay.image"
)

// marathonCommand is how Marathon starts an app's executor. The app's cmd is
// taken from here and not from our arguments, where the agent's shell has
// already replaced $HOTBAY_DEVICE_NODES with nothing. Only old releases of
// Marathon also put the app in TaskInfo.data.
var marathonCommand = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)^chmod ug\+rx '[^']+' && exec '[^']+'(.*)`)
})

// IsMarathonApp reports whether Marathon has launched the task.
func IsMarathonApp(info mesos.TaskInfo) bool {
	return info.Command == nil && info.Executor != nil && info.Executor.Command != nil &&
		marathonCommand().MatchString(info.Executor.Command.Value)
}

// readMarathonApp fills in what a spec would have said.
func (p *Plan) readMarathonApp(info mesos.TaskInfo) (err error) {
	app := mesos.CommandInfo{Value: strings.TrimSpace(marathonCommand().FindStringSubmatch(info.Executor.Command.Value)[1])}
	if app.Value == "" {
		return errors.New("the Marathon app has no cmd")
	}
	for _, v := range info.Executor.Command.Environment.Variables {
		if v.Secret != nil {
			v.Value = os.Getenv(v.Name) // the agent has resolved it for us
		}
		app.Environment.Variables = append(app.Environment.Variables, v)
	}
	if p.Command, err = readCommand(&app); err != nil {
		return fmt.Errorf("the Marathon app's %w", err)
	}
	p.Sole = true
	for _, label := range info.Labels.Labels {
		if err := p.readMarathonLabel(label); err != nil {
			return fmt.Errorf("the label %.60q: %w", label.Key, err)
		}
	}
	return nil
}

func (p *Plan) readMarathonLabel(label mesos.Label) error {
	switch value := strings.TrimSpace(label.Value); {
	case label.Key == api.DevicesLabel:
		for text := range strings.SplitSeq(value, ";") {
			request, err := api.ParseRequest(text)
			if err != nil {
				return err
			}
			p.Want.Requests = append(p.Want.Requests, request)
		}
	case (label.Key == userLabel || label.Key == imageLabel) && value == "":
		return errors.New("it is empty")
	case label.Key == userLabel:
		p.User = value
	case label.Key == imageLabel:
		return p.setImage(value)
	case label.Key == waitLabel && value == "true":
		p.Wait = math.MaxInt64
	case label.Key == waitLabel && value != "false":
		if err := (*api.Duration)(&p.Wait).UnmarshalText([]byte(value)); err != nil || p.Wait < 0 {
			return fmt.Errorf("expected true, false or a duration such as 90s or 4m, got %.60q", value)
		}
	case label.Key != waitLabel && strings.HasPrefix(strings.ToLower(label.Key), "hotbay."):
		return fmt.Errorf("unknown; Hotbay's labels are %s, %s, %s and %s", api.DevicesLabel, waitLabel, userLabel, imageLabel)
	}
	return nil
}
