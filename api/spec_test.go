package api_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/hotbay/hotbay/api"
)

func TestParseSpec(t *testing.T) {
	text := `{"version":1,"command":["sh","-c","..."],"env":{"A":"b"},"user":"alice","best_effort":true,
		"devices":[{"class":"card","count":2},{"class":"dongle","ids":["d7"],"replug_wait":"1m30s"},{"class":"gpu","ids":null}]}`
	want := api.Spec{
		Version: 1, Command: []string{"sh", "-c", "..."}, Env: map[string]string{"A": "b"}, User: "alice", BestEffort: true,
		Devices: []api.Request{
			{Class: "card", Count: new(2)},
			{Class: "dongle", IDs: []string{"d7"}, ReplugWait: api.Duration(90 * time.Second)},
			{Class: "gpu"},
		},
	}
	written, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	for _, form := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") + "\r\n", string(written)} {
		got, err := api.ParseSpec([]byte(form))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", form, err, diff)
		}
	}
}

func TestParseSpecNamesTheFault(t *testing.T) {
	const v1 = `{"version":1,`
	for text, want := range map[string]string{
		" \n":                           "it is empty",
		"{\x00}\x00":                    "not UTF-8",
		`[1]`:                           "expected a JSON object",
		`null`:                          "version: missing",
		v1:                              "not JSON",
		`{"version":1} {}`:              "not JSON, at byte 15",
		`{"command":["a"]}`:             "version: missing",
		`{"version":2,"new":1}`:         "version: got 2",
		`{"version":"1"}`:               `version: got "1"`,
		v1 + `"Command":["a"]}`:         "Command: unknown field",
		v1 + `"user":"a","user":"b"}`:   "user: given twice",
		v1 + `"command":"ls -l"}`:       `command: expected a list, got "ls -l"`,
		v1 + `"command":["a",null]}`:    "command[1]: expected a string",
		v1 + `"command":[""]}`:          "command: the program's name is empty",
		v1 + `"command":["a\u0000"]}`:   "command[0]: contains a NUL",
		v1 + `"env":{"N":1}}`:           "env.N: expected a string, got 1",
		v1 + `"env":{"A=":""}}`:         `env: "A=" cannot name a variable`,
		v1 + `"capacity":"yes"}`:        "capacity: expected true or false",
		v1 + `"devices":{"class":"c"}}`: "devices: expected a list",
		v1 + `"devices":[{}]}`:          "devices[0].class: missing",

		v1 + `"env":{"HOTBAY_DEVICES":""}}`:                                     "the executor sets this variable",
		v1 + `"capacity":true,"command":["a"]}`:                                 "the capacity task runs no process",
		v1 + `"devices":[{"class":"c","memory":1}]}`:                            "devices[0].memory: unknown field",
		v1 + `"devices":[{"class":"c","count":0}]}`:                             "devices[0].count: 0 is less than 1",
		v1 + `"devices":[{"class":"c","count":1.5}]}`:                           "devices[0].count: expected a whole number",
		v1 + `"devices":[{"class":"c","ids":[]}]}`:                              "devices[0].ids: the list is empty",
		v1 + `"devices":[{"class":"c","count":2,"ids":["a"]}]}`:                 "ids: 1 named, but the request is for 2",
		v1 + `"devices":[{"class":"c","ids":["../a"]}]}`:                        `"../a" is not a device id`,
		v1 + `"devices":[{"class":"c","ids":["a"]},{"class":"c","ids":["a"]}]}`: `devices[1].ids: "a" is named twice`,
		v1 + `"devices":[{"class":"c","replug_wait":30}]}`:                      "replug_wait: expected a string, got 30",
		v1 + `"devices":[{"class":"c","replug_wait":"30"}]}`:                    `replug_wait: "30" is not a duration`,
		v1 + `"devices":[{"class":"c","replug_wait":"-1s"}]}`:                   "is negative",
		v1 + strings.Repeat(" ", api.MaxSpecSize) + `"capacity":true}`:          "too large",
	} {
		if _, err := api.ParseSpec([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", text, err, want)
		}
	}
}

func TestTheConstantsParse(t *testing.T) {
	if spec, err := api.ParseSpec([]byte(api.CapacitySpec)); err != nil || !spec.Capacity {
		t.Errorf("CapacitySpec: %+v, %v", spec, err)
	}
	if message, err := api.ParseMessage([]byte(api.ResyncMessage)); err != nil || message.Type != api.MessageResync {
		t.Errorf("ResyncMessage: %+v, %v", message, err)
	}
	if _, err := api.ParseMessage([]byte(`{"version":1,"type":"reboot"}`)); err == nil {
		t.Error("a message of an unknown type was accepted")
	}
}

func TestCleanID(t *testing.T) {
	for text, want := range map[string]string{
		"A5-0.2_b": "A5-0.2_b", "../x": ".._x", "a,b {c}\n": "a_b__c__", "é": "_", "..": "_", "": "_",
		strings.Repeat("x", 300): strings.Repeat("x", 200),
	} {
		if got := api.CleanID(text); got != want || !api.ValidID(got) || api.ValidID(text) != (text == want) {
			t.Errorf("CleanID(%q) = %q, want %q", text, got, want)
		}
	}
}
