package api

import (
	"strings"
	"testing"
)

func TestStreamsAreChecked(t *testing.T) {
	const slurm, endpoint = `"slurm":{"partition":"p"},`, `"endpoint":{"address":"h:1","key":"k","secret":"s"}`
	for fields, mention := range map[string]string{
		`"dir":".","streams":{"stdin":true,"files":true,"terminal":{"rows":1,"cols":65535},` + endpoint + `}`: "",
		slurm + `"dir":"/data","streams":{` + endpoint + `}`:                                                  "",
		slurm + `"dir":"data"`:                               "give an absolute path",
		slurm + `"streams":{"stdin":true}`:                   "a node that has no executor",
		`"dir":"a\u0000"`:                                    "dir:",
		`"capacity":true,"streams":{}`:                       "the capacity task",
		`"streams":{"terminal":{"rows":0,"cols":80}}`:        "streams.terminal: rows and cols",
		`"streams":{"endpoint":{"address":"h"}}`:             "missing port",
		`"streams":{"endpoint":{"address":"h:1","key":"k"}}`: "needs a key and a secret",
	} {
		if _, err := ParseSpec([]byte(`{"version":1,` + fields + `}`)); (err == nil) != (mention == "") || err != nil && !strings.Contains(err.Error(), mention) {
			t.Errorf("%s gives %v, want %q", fields, err, mention)
		}
	}
	for fields, good := range map[string]bool{`"type":"connect",` + endpoint: true, `"type":"connect"`: false, `"type":"resync",` + endpoint: false} {
		if _, err := ParseMessage([]byte(`{"version":1,` + fields + `}`)); (err == nil) != good {
			t.Errorf("%s gives %v", fields, err)
		}
	}
}
