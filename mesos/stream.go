package mesos

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/hotbay/hotbay/mesos/internal/httpapi"
)

// ErrBadEvent means that one event could not be read. The stream is still good.
var ErrBadEvent = errors.New("unreadable event")

// Stream is one subscription.
type Stream struct {
	body    io.Closer
	records *RecordReader
}

// Next waits for an event. Any error but [ErrBadEvent] ends the stream.
func (s *Stream) Next() (Event, error) {
	record, err := s.records.Next()
	record = httpapi.QuoteNonFinite(record)
	if err == nil {
		var event Event
		if err = json.Unmarshal(record, &event); err == nil {
			return event, nil
		}
	} else if !errors.Is(err, ErrFrameTooLarge) {
		return Event{}, err
	}
	if event := salvageLaunch(record); len(event.Tasks()) > 0 {
		event.Unreadable = err
		return event, nil
	}
	return Event{}, fmt.Errorf("%w: %w", ErrBadEvent, err)
}

// salvageLaunch reads just enough to name the tasks, which would otherwise be
// left staging for ever.
func salvageLaunch(record []byte) Event {
	type ids struct {
		Name    string
		TaskID  ID `json:"task_id"`
		AgentID ID `json:"agent_id"`
	}
	var skeleton struct {
		Type        EventType
		Launch      struct{ Task ids }
		LaunchGroup struct {
			TaskGroup struct{ Tasks []ids } `json:"task_group"`
		} `json:"launch_group"`
	}
	if json.Unmarshal(record, &skeleton) != nil {
		return Event{}
	}
	task := func(t ids) TaskInfo { return TaskInfo{Name: t.Name, TaskID: t.TaskID, AgentID: t.AgentID} }
	event := Event{Type: skeleton.Type, Launch: Launch{task(skeleton.Launch.Task)}}
	for _, t := range skeleton.LaunchGroup.TaskGroup.Tasks {
		event.LaunchGroup.TaskGroup.Tasks = append(event.LaunchGroup.TaskGroup.Tasks, task(t))
	}
	return event
}

// Close ends the subscription.
func (s *Stream) Close() error { return s.body.Close() }
