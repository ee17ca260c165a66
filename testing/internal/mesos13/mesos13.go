// Package mesos13 checks a call against the vocabulary of Mesos 1.3.
//
// A real 1.3 refuses an enum value that it does not know, and silently drops an
// unknown field. This refuses both, since a dropped field is a lost request.
package mesos13

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	resource = "name type scalar ranges set role allocation_info reservation disk revocable shared provider_id"
	task     = "name task_id agent_id resources executor command container health_check check kill_policy data labels discovery"
	// Both APIs have a call of each name.
	call = "type framework_id executor_id subscribe accept decline revive kill shutdown acknowledge reconcile message request suppress update " +
		"accept_inverse_offers decline_inverse_offers"
)

// fields has those of each message that has grown since, by the key that holds it.
var fields = map[string]string{
	"":               call,
	"subscribe":      "framework_info unacknowledged_tasks unacknowledged_updates",
	"framework_info": "user name id failover_timeout checkpoint role roles hostname principal webui_url capabilities labels",
	"operations":     "type launch launch_group reserve unreserve create destroy",
	"task_infos":     task,
	"tasks":          task,
	"resources":      resource,
	"reservation":    "principal labels",
	"http":           "scheme port path statuses",
	"tcp":            "port",
	"status": "task_id state message source reason data agent_id executor_id timestamp uuid healthy check_status labels " +
		"container_status unreachable_time",
}

// enums has the values of each enum that has grown since, by the last two keys.
var enums = map[string]string{
	".type": "SUBSCRIBE TEARDOWN ACCEPT DECLINE ACCEPT_INVERSE_OFFERS DECLINE_INVERSE_OFFERS REVIVE KILL SHUTDOWN ACKNOWLEDGE " +
		"RECONCILE MESSAGE REQUEST SUPPRESS UPDATE",
	"capabilities.type": "REVOCABLE_RESOURCES TASK_KILLING_STATE GPU_RESOURCES SHARED_RESOURCES PARTITION_AWARE MULTI_ROLE",
	"operations.type":   "LAUNCH LAUNCH_GROUP RESERVE UNRESERVE CREATE DESTROY",
	// These are the reasons that an executor could have cause to give.
	"status.reason": "REASON_COMMAND_EXECUTOR_FAILED REASON_CONTAINER_LAUNCH_FAILED REASON_CONTAINER_LIMITATION " +
		"REASON_CONTAINER_LIMITATION_DISK REASON_CONTAINER_LIMITATION_MEMORY REASON_CONTAINER_PREEMPTED " +
		"REASON_TASK_CHECK_STATUS_UPDATED REASON_TASK_GROUP_INVALID REASON_TASK_INVALID",
}

// Check returns an error for the first thing in a call's JSON that came later.
func Check(call []byte) error { return check("", "", call) }

func check(parent, key string, data json.RawMessage) error {
	var text string
	var list []json.RawMessage
	var object map[string]json.RawMessage
	switch {
	case json.Unmarshal(data, &text) == nil:
		if !allows(enums[parent+"."+key], text) {
			return fmt.Errorf("Failed to find enum for '%s'", text) //nolint:staticcheck // Mesos' words
		}
	case json.Unmarshal(data, &list) == nil:
		for _, item := range list {
			if err := check(parent, key, item); err != nil {
				return err
			}
		}
	case json.Unmarshal(data, &object) == nil:
		for _, name := range slices.Sorted(maps.Keys(object)) {
			if !allows(fields[key], name) {
				return fmt.Errorf("the field '%s' of '%s' is not in Mesos 1.3", name, key)
			} else if err := check(key, name, object[name]); err != nil {
				return err
			}
		}
	}
	return nil
}

func allows(words, word string) bool {
	return words == "" || slices.Contains(strings.Fields(words), word)
}
