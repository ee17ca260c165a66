package api_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
)

var scriptCases = []struct {
	job api.SlurmJob
	// want is the JSON after the partition, or else a part of the error.
	lines, want string
}{
	{lines: "#SBATCH -N2 -c 8 --gres gpu:2,nic:1\n\n # note\n#SBATCH --mem=16gb -A lab # why", want: `,"nodes":2,"cpus":8,"mem":16384,"gres":["gpu:2","nic:1"],"account":"lab"}`},
	{lines: "#SBATCH -C 'a&(b|c)' --exclusive -q low --no-requeue\r\n#SBATCH --qos=high", want: `,"options":{"constraint":"a\u0026(b|c)","exclusive":"","qos":"high"}}`},
	{lines: "##SBATCH -N2\n #SBATCH -N3\ntrue\n#SBATCH -N4", want: `}`},
	{lines: "#SBATCH -t 90 -N 2-2", want: `,"nodes":2,"time":"1h30m0s"}`},
	{lines: "#SBATCH -t 1:30", want: `,"time":"1m30s"}`},
	{lines: "#SBATCH -t 2:03:04", want: `,"time":"2h3m4s"}`},
	{lines: "#SBATCH -t 1-2:03", want: `,"time":"26h3m0s"}`},
	{job: api.SlurmJob{Nodes: 1, Mem: 5}, lines: "#SBATCH -N 2-4 --mem-per-cpu=1G -p other", want: `,"nodes":1,"mem":5}`},
	{job: api.SlurmJob{Options: map[string]string{"qos": "a"}}, lines: "#SBATCH -q b -n2", want: `,"options":{"ntasks":"2","qos":"a"}}`},
	{lines: "#SBATCH -J x --hold --uid 0", want: "--hold is for Hotbay to set; --uid is"},
	{lines: "#SBATCH -o log -a 1-3 --export=NONE", want: "#SBATCH: --array is for Hotbay to set; --export is"},
	{lines: "#SBATCH --export=ALL,A=b", want: "--export is for Hotbay to set"},
	{lines: "#SBATCH --outp=x", want: `"--outp" is not an option`},
	{lines: "#SBATCH -N1\n#SBATCH hetjob", want: `"hetjob" is not an option`},
	{lines: "#SBATCH -N 2-4 --mem=0 -t 99999999-0", want: `--mem cannot be "0"; --nodes cannot be "2-4"; --time cannot be`},
	{lines: "#SBATCH -w /etc/hosts --qos '--uid=0'", want: `--nodelist cannot be "/etc/hosts"; --qos needs a value`},
	{lines: "#SBATCH -A 'a b'", want: "not the name of an account"},
	{lines: "#SBATCH -q 'a", want: "a quote is not closed"},
	{lines: "#SBATCH -q " + strings.Repeat("a", 1001), want: "the limit is 1000"},
	{lines: strings.Repeat("#\n", 128<<10), want: "limit of 256 KiB"},
}

func TestAScriptsDirectivesFillInAJob(t *testing.T) {
	for _, c := range scriptCases {
		c.job.Partition = "main"
		job, _, err := c.job.WithScript(strings.NewReader("#!/bin/sh\n" + c.lines + "\n"))
		got, _ := json.Marshal(job)
		if err == nil && string(got) != `{"partition":"main"`+c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80q: got %s, %v; want %s", c.lines, got, err, c.want)
		}
	}
}

func TestDirectivesThatDoNotChangeWhatRunsAreIgnored(t *testing.T) {
	const script = "#SBATCH -J x -o out/%j -eerr --comment 'a b' --open-mode=append --export=ALL -N 2"
	job, ignored, err := api.SlurmJob{Partition: "main"}.WithScript(strings.NewReader(script))
	if err != nil || job.Nodes != 2 || job.Options != nil || strings.Join(ignored, " ") != "comment error export job-name open-mode output" {
		t.Errorf("got %+v, %q, %v", job, ignored, err)
	}
}

// The client reads a script, and then the executor reads it again.
func FuzzScript(f *testing.F) {
	for _, c := range scriptCases {
		f.Add(c.lines[:min(len(c.lines), 200)])
	}
	f.Fuzz(func(t *testing.T, script string) {
		once, _, err := api.SlurmJob{Partition: "main"}.WithScript(strings.NewReader(script))
		if err != nil {
			return
		}
		if twice, _, err := once.WithScript(strings.NewReader(script)); err != nil || !reflect.DeepEqual(once, twice) {
			t.Errorf("got %+v, and then %+v, %v", once, twice, err)
		}
	})
}
