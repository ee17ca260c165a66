package store

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store/boltfile"
)

// Loss is what a damaged file no longer has.
type Loss struct {
	// Jobs counts those that are known to be lost, and IDs names those of them that can be named.
	Jobs      int
	IDs       []jobs.ID
	UsageRows int
	// Writes counts the latest, of which the file has nothing.
	Writes uint64
	// Unknown is true if more may be lost, or be as it was earlier.
	Unknown bool
	// Framework is true if the id is lost by which Mesos knows the scheduler.
	Framework bool
}

// frameSet has the latest frame of each slot.
type frameSet map[slot]frame

func (s frameSet) add(f frame) {
	if old := s[f.slot()]; old == nil || f.generation() > old.generation() {
		s[f.slot()] = f
	}
}

func (s frameSet) scan(stretches ...[]byte) frameSet {
	for _, data := range stretches {
		for f := range framesIn(data) {
			s.add(f)
		}
	}
	return s
}

func (s frameSet) tally() (t tally) {
	for at, f := range s {
		t.add(at.bucket, f, 1)
	}
	return t
}

func (s frameSet) header() (h header, found bool) {
	f := s[headerSlot]
	found = f != nil && json.Unmarshal(f.json(), &h) == nil
	return h, found
}

// isWhole reports whether these are exactly the frames that their header was written with.
func (s frameSet) isWhole() bool {
	h, found := s.header()
	return found && h.Tally == s.tally()
}

// remains are the frames of one snapshot.
type remains struct {
	frames frameSet
	// broken are the values that are no intact frames.
	broken []value
	// fault is that of its structure.
	fault error
}

// remainsOf has two ways to tell current frames from those that later writes have replaced:
// the tree leads to them, and their pages are not free. Damage seldom spoils both.
func remainsOf(snapshot boltfile.Snapshot) remains {
	c := contentsOf(snapshot)
	r := remains{frames: frameSet{}, fault: c.fault}
	for _, v := range c.values {
		if f := frameAt(v.data); f != nil {
			r.frames.add(f)
		} else {
			r.broken = append(r.broken, v)
		}
	}
	if r.frames.isWhole() {
		return r
	}
	inUse := snapshot.InUse()
	if frames := (frameSet{}).scan(inUse...); frames.isWhole() {
		r.frames = frames
	} else {
		r.frames.scan(inUse...)
	}
	return r
}

// heal looks for exact copies of what is missing, as a write leaves them in the pages that it frees.
func (r remains) heal(data []byte) {
	byChecksum := map[uint64]frame{}
	for f := range framesIn(data) {
		byChecksum[f.checksum()] = f
	}
	for _, v := range r.broken {
		if f := byChecksum[frame(v.data).checksum()]; f != nil && f.slot() == v.slot {
			r.frames.add(f)
		}
	}
	if h, found := r.frames.header(); found {
		if f := byChecksum[h.Tally.Checksums-r.frames.tally().Checksums]; f != nil {
			r.frames.add(f)
		}
	}
}

// salvage returns what is intact in a damaged file.
func salvage(data []byte) (*queueFile, Loss, error) {
	current, other := boltfile.Snapshots(data)
	anywhere := frameSet{}.scan(data)
	if len(anywhere) == 0 {
		return salvageVersion1(contentsOf(current))
	}
	r := remainsOf(current)
	if !other.Valid {
		// It may have been the later one, and most of it may be right.
		later := remainsOf(other)
		h, _ := r.frames.header()
		if laterHeader, _ := later.frames.header(); later.frames.isWhole() && laterHeader.Generation > h.Generation {
			r = later
		}
	}
	r.heal(data)

	var loss Loss
	if len(r.frames) == 0 {
		r.frames = anywhere
		loss.Unknown = !anywhere.isWhole()
	}
	h, isCurrent := r.frames.header()
	latest, hasAny := anywhere.header()
	q := newQueueFile(version)
	q.header = h
	if isCurrent {
		loss.Jobs = max(h.Tally.Jobs-r.frames.tally().Jobs, 0)
		loss.UsageRows = max(h.Tally.UsageRows-r.frames.tally().UsageRows, 0)
		loss.Unknown = loss.Unknown || loss.Jobs+loss.UsageRows == 0 && !r.frames.isWhole()
		if !other.Valid && latest.Generation > h.Generation {
			loss.Writes = latest.Generation - h.Generation
		}
	} else {
		q.header = latest
		q.header.Generation = 0 // which write was the last is not known
		loss.Framework = !hasAny
		loss.Unknown = loss.Unknown || r.fault != nil
	}
	q.header.LastID = max(q.header.LastID, latest.LastID)
	r.decodeInto(q, &loss)
	return q, loss, nil
}

// decodeInto also names the jobs that are lost.
func (r remains) decodeInto(q *queueFile, loss *Loss) {
	for _, at := range slices.SortedFunc(maps.Keys(r.frames), bySlot) {
		if q.add(at, r.frames[at].json()) != nil {
			r.broken = append(r.broken, value{slot: at})
			delete(r.frames, at)
		}
	}
	if r.frames.isWhole() {
		return
	}
	var brokenRows int
	for _, v := range r.broken {
		switch {
		case r.frames[v.slot] != nil:
		case v.job() != 0 && (v.job() <= q.header.LastID || r.fault == nil):
			loss.IDs = append(loss.IDs, v.job())
		case v.bucket == usageBucket:
			brokenRows++
		}
	}
	slices.Sort(loss.IDs)
	// Where no job has been forgotten yet, the gaps tell the rest.
	if gaps := int(q.header.LastID) - len(q.records); gaps == loss.Jobs && gaps > len(loss.IDs) {
		loss.IDs = nil
		for id := jobs.ID(1); id <= q.header.LastID; id++ {
			if r.frames[jobSlot(id)] == nil {
				loss.IDs = append(loss.IDs, id)
			}
		}
	}
	loss.Jobs = max(loss.Jobs, len(loss.IDs))
	loss.UsageRows = max(loss.UsageRows, brokenRows)
}

func bySlot(a, b slot) int { return cmp.Or(cmp.Compare(a.bucket, b.bucket), cmp.Compare(a.key, b.key)) }

// salvageVersion1 keeps whatever can be decoded, since that format has no checksums.
func salvageVersion1(c contents) (*queueFile, Loss, error) {
	if c.version != version1 && c.version != version && c.version != "" {
		return nil, Loss{}, c.foreign()
	}
	c.version = version1
	q, loss := newQueueFile(version1), Loss{Unknown: true}
	h, err := c.header()
	if err == nil {
		q.header = h
	}
	loss.Framework = err != nil
	for _, v := range c.values {
		if v.job() != 0 && q.add(v.slot, v.data) != nil {
			loss.IDs = append(loss.IDs, v.job())
		}
	}
	loss.Jobs = len(loss.IDs)
	return q, loss, nil
}
