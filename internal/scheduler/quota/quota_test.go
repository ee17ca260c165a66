package quota

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
)

const policyText = `
max_grace: 3h
user_quota: {devices: {gpu: 2, card: 1}, cpus: 0.3, time: 8h}
users: {alice: {quota: {devices: {gpu: 4}, time: 24h}}, mallory: {quota: {jobs: 0}}}
projects: {short: {quota: {time: 2h, devices: {gpu: 0}}}}`

func policy(t *testing.T) config.Policy {
	t.Helper()
	policy, err := config.ParsePolicy("policy", []byte(policyText))
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestWhatCouldNeverRunIsRefusedAndTheRestGetsATimeLimit(t *testing.T) {
	for fields, want := range map[string]string{
		`"user":"bob"`: "8h0m0s", `"user":"alice"`: "24h0m0s", `"user":"alice","project":"short"`: "2h0m0s", `"user":"bob","time":"1m"`: "1m0s",
		`"user":"alice","devices":[{"class":"gpu","count":4}]`:         "24h0m0s",
		`"user":"bob","time":"9h"`:                                     "the limit of user bob on a job's time is 8h0m0s, with 9h0m0s wanted",
		`"user":"bob","devices":[{"class":"gpu","count":3}]`:           "user bob on class gpu is 2",
		`"user":"alice","devices":[{"class":"card"},{"class":"card"}]`: "user alice on class card is 1, with 0 in use and 2 wanted",
		`"user":"alice","project":"short","devices":[{"class":"gpu"}]`: "project short on class gpu is 0",
		`"user":"mallory"`:                            "running jobs is 0",
		`"user":"bob","grace":"4h"`:                   "max_grace is 3h0m0s",
		`"user":"bob","project":"short","grace":"2h"`: "the grace must be shorter",
	} {
		request, err := jobs.ParseRequest([]byte(`{"command":["true"],"cpus":0.1,` + fields + "}"))
		if err != nil {
			t.Fatal(err)
		}
		request, err = Admit(request, policy(t))
		got := time.Duration(request.Time).String()
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || err != nil && !strings.Contains(want, " ") {
			t.Errorf("%s: got %s, want %s", fields, got, want)
		}
	}
}

func TestFractionsOfCPUsAddUpExactly(t *testing.T) {
	tally, request := Tally{}, &jobs.Request{User: "bob", CPUs: 0.1}
	for range 3 {
		if err := tally.Check(request, policy(t)); err != nil {
			t.Fatal(err)
		}
		tally.Add(request)
	}
	if got := fmt.Sprint(tally.Check(request, policy(t))); got != "over quota: the limit of user bob on cpus is 0.3, with 0.3 in use and 0.1 wanted" {
		t.Errorf("got %s", got)
	}
}

func TestASlurmJobIsHeldToTheTimeLimitInItsSlurmSection(t *testing.T) {
	for fields, want := range map[string]time.Duration{"": 8 * time.Hour, `,"time":"1h"`: time.Hour, `,"time":"9h"`: 0} {
		request, err := jobs.ParseRequest([]byte(`{"command":["true"],"user":"bob","slurm":{"partition":"main"` + fields + "}}"))
		if err != nil {
			t.Fatal(err)
		}
		request, err = Admit(request, policy(t))
		if refused := want == 0; refused != (err != nil) || !refused && time.Duration(request.Slurm.Time) != want || request.Check() != nil {
			t.Errorf("%s: got %+v, %v; Check says %v", fields, request.Slurm, err, request.Check())
		}
	}
}
