package store

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/accounting"
	"github.com/hotbay/hotbay/internal/scheduler/fairshare"
	"github.com/hotbay/hotbay/mesos"
)

const (
	version = "2"
	// version1 has plain JSON in place of frames, and no usage.
	version1 = "1"
)

// bucket is the first letter of a bucket's name.
type bucket byte

const (
	metaBucket  bucket = 'm'
	jobsBucket  bucket = 'j'
	usageBucket bucket = 'u'
)

var bucketsByName = map[string]bucket{"meta": metaBucket, "jobs": jobsBucket, "usage": usageBucket}

var (
	versionSlot = slot{metaBucket, "version"}
	headerSlot  = slot{metaBucket, "state"}
)

func jobSlot(id jobs.ID) slot {
	return slot{jobsBucket, string(binary.BigEndian.AppendUint64(nil, uint64(id)))}
}

// job is 0, which no job has, for a slot of another kind.
func (s slot) job() jobs.ID {
	if s.bucket != jobsBucket || len(s.key) != 8 {
		return 0
	}
	return jobs.ID(binary.BigEndian.Uint64([]byte(s.key)))
}

func usageSlot(key accounting.Key) slot {
	names := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", key.User, key.Project, key.Class))
	return slot{usageBucket, key.Day.String() + string(names[:16])}
}

func (s slot) String() string {
	switch {
	case s.job() != 0:
		return fmt.Sprint("job ", s.job())
	case s.bucket == usageBucket:
		return "a row of usage"
	case s == headerSlot:
		return "the header"
	default:
		return "an entry"
	}
}

// State is what is stored beside the jobs.
type State struct {
	FrameworkID mesos.ID
	LastID      jobs.ID
	Usage       fairshare.Usage
}

// header is a State in the file, and what the rest of the file must add up to.
type header struct {
	FrameworkID string            `json:"framework_id"`
	LastID      jobs.ID           `json:"last_id"`
	Usage       []fairshare.Entry `json:"usage"`
	// Generation counts the writes.
	Generation    uint64   `json:"generation"`
	Tally         tally    `json:"tally"`
	UsageKeptFrom jobs.Day `json:"usage_kept_from,omitzero"`
}

func (h header) state() State {
	state := State{mesos.ID{Value: h.FrameworkID}, h.LastID, fairshare.Usage{}}
	for _, entry := range h.Usage {
		state.Usage[entry.Account] = entry
	}
	return state
}

func (h *header) setState(state State) {
	h.FrameworkID, h.LastID = state.FrameworkID.Value, state.LastID
	h.Usage = slices.Collect(maps.Values(state.Usage))
}

// tally differs once a frame is lost, or an old one has come back.
type tally struct {
	Jobs      int `json:"jobs"`
	UsageRows int `json:"usage_rows"`
	// Checksums is the sum of theirs.
	Checksums uint64 `json:"checksums"`
}

// add counts a frame, or with n of -1 takes it out. The header itself does not count.
func (t *tally) add(b bucket, f frame, n int) {
	switch b {
	case jobsBucket:
		t.Jobs += n
	case usageBucket:
		t.UsageRows += n
	default:
		return
	}
	t.Checksums += uint64(n) * f.checksum()
}

// usageRow is a row of the ledger in the file.
type usageRow struct {
	accounting.Key
	accounting.Amount
}

func decodeRecord(at slot, data []byte) (r Record, _ error) {
	err := json.Unmarshal(data, &r)
	if err == nil && r.ID != at.job() {
		err = fmt.Errorf("it has the id %d", r.ID)
	}
	if err := cmp.Or(err, r.check()); err != nil {
		return r, fmt.Errorf("%s is damaged: %w", at, err)
	}
	return r, nil
}
