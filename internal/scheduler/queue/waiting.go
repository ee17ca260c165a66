package queue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
)

// waiting has the jobs that wait only for their turn. Each user has a line in each project.
// Within a line, jobs that fit in the same places are of one kind: when the first of them has
// to wait, so have the others. So a round costs by the kinds that it tries, not by the jobs.
type waiting struct {
	lines map[owner]*line
	// fresh are the kinds that have come since the last round.
	fresh []*kind
	// disturbed is true if a job has left for which room was kept.
	disturbed bool
}

type owner struct{ user, project string }

// line is the waiting jobs of one user in one project.
type line struct {
	owner
	jobs  sorted[*job]
	kinds map[string]*kind
	// Each kind is in one of these, in the order of their first jobs. No agent could run the unmet.
	possible, unmet sorted[*kind]
	// lastUnmet is where the last pass has left off among the unmet, which take turns.
	lastUnmet turn
	// blocked has those of its jobs that could not run.
	blocked blocked
	// rank is its place among the lines after the last pass, from 1.
	rank int
}

// kind is the jobs of a line that wait for the same reason.
type kind struct {
	line *line
	key  string
	jobs sorted[*job]
	// avoided are the agents that they keep off.
	avoided []string

	verdict
	// revision is the table's when reason or unmet last changed.
	revision int64
	// pass is the latest to have come to it.
	pass int
}

// verdict is the result of trying a kind.
type verdict struct {
	reason string
	// tried is false while the kind is too far back for that.
	tried            bool
	unmet, overQuota bool
	// claimsQuota is true if later jobs have to leave it the quota that it lacks.
	claimsQuota bool
	// earmarked is the job for which room is kept, if any, and start when that will be free, if known.
	earmarked *job
	start     time.Time
}

// turn orders the jobs of a line. The zero one comes before all.
type turn struct {
	rank int
	id   jobs.ID
}

func (t turn) compare(other turn) int {
	return cmp.Or(cmp.Compare(t.rank, other.rank), cmp.Compare(t.id, other.id))
}

// turnOf puts an array where its next point belongs.
func turnOf(j *job) turn {
	const aboveAnyPriority = 1 << 20
	if j.Array != nil {
		return turn{aboveAnyPriority - j.Priority, j.nextPointID()}
	}
	return turn{aboveAnyPriority - j.Priority, j.ID}
}

func byTurn(a, b *job) int      { return a.turn.compare(b.turn) }
func byFirstJob(a, b *kind) int { return byTurn(a.jobs[0], b.jobs[0]) }

// kindKey is the same for jobs that fit in the same places, and avoid the same agents.
func kindKey(j *job, avoided []string) string {
	if j.reclaiming {
		return fmt.Sprint(j.ID)
	}
	return fmt.Sprintf("%s %q %d", j.Task("").Key(), avoided, len(j.givenUp()))
}

// put adds a job, or moves it if its kind or its turn has changed.
func (w *waiting) put(j *job) {
	avoided := j.avoided()
	key := kindKey(j, avoided)
	if j.kind != nil && j.kind.key == key && j.turn == turnOf(j) && slices.Equal(j.kind.avoided, avoided) {
		return
	}
	w.remove(j)
	l := w.lines[owner{j.User, j.Project}]
	if l == nil {
		l = &line{owner: owner{j.User, j.Project}, kinds: map[string]*kind{}, blocked: blocked{overQuota: map[*kind]bool{}}}
		w.lines[l.owner] = l
	}
	k := l.kinds[key]
	if k == nil {
		k = &kind{line: l, key: key, avoided: avoided}
		l.kinds[key] = k
		w.fresh = append(w.fresh, k)
	}
	j.kind, j.turn = k, turnOf(j)
	l.jobs.insert(j, byTurn)
	if k.unmet {
		l.blocked.unmet.insert(j, byTurn)
	}
	if len(k.jobs) > 0 && byTurn(k.jobs[0], j) < 0 {
		k.jobs.insert(j, byTurn)
		return
	}
	k.reorder(func() { k.jobs.insert(j, byTurn) })
}

// remove ignores a job that is not there.
func (w *waiting) remove(j *job) {
	k := j.kind
	if k == nil {
		return
	}
	j.kind = nil
	if k.earmarked == j {
		k.earmarked = nil
		w.disturbed = true
	}
	if k.jobs[0] == j {
		k.reorder(func() { k.jobs.remove(j, byTurn) })
	} else {
		k.jobs.remove(j, byTurn)
	}
	l := k.line
	l.jobs.remove(j, byTurn)
	if k.unmet {
		l.blocked.unmet.remove(j, byTurn)
	}
	if len(k.jobs) == 0 {
		delete(l.kinds, k.key)
		delete(l.blocked.overQuota, k)
	}
}

// prune drops the empty lines. A pass may be walking over one until then.
func (w *waiting) prune() {
	maps.DeleteFunc(w.lines, func(_ owner, l *line) bool { return len(l.jobs) == 0 })
}

// reorder makes a change that may move the kind in its line.
func (k *kind) reorder(change func()) {
	if len(k.jobs) > 0 {
		k.list().remove(k, byFirstJob)
	}
	change()
	if len(k.jobs) > 0 {
		k.list().insert(k, byFirstJob)
	}
}

func (k *kind) list() *sorted[*kind] {
	if k.unmet {
		return &k.line.unmet
	}
	return &k.line.possible
}

// couldRun is true for a kind that waits only because others have what it needs, or go first.
func (k *kind) couldRun() bool { return !k.unmet && !k.overQuota }

// oldest looks at the first job of each priority.
func (k *kind) oldest() *job {
	oldest := k.jobs[0]
	for rest := k.jobs; len(rest) > 0; {
		if rest[0].ID < oldest.ID {
			oldest = rest[0]
		}
		rest = rest[sort.Search(len(rest), func(i int) bool { return rest[i].Priority != rest[0].Priority }):]
	}
	return oldest
}

// firstAfter returns the first job of the first kind that comes after that turn, or nil.
func firstAfter(kinds sorted[*kind], t turn) *job {
	i := sort.Search(len(kinds), func(i int) bool { return kinds[i].jobs[0].turn.compare(t) > 0 })
	if i == len(kinds) {
		return nil
	}
	return kinds[i].jobs[0]
}

// judge notes why the jobs of a kind wait.
func (t *table) judge(k *kind, v verdict) {
	v.reason = shorten(v.reason, maxWaitReason)
	if v.reason != k.reason || v.unmet != k.unmet {
		k.revision = t.nextRevision()
	}
	k.line.blocked.note(k, v)
	if v.unmet == k.unmet {
		k.verdict = v
		return
	}
	k.reorder(func() { k.verdict = v })
}

// candidates is the table as a [fairshare.Queue].
type candidates struct {
	live  map[jobs.ID]*job
	lines map[string][]*line
}

func (t *table) candidates() candidates {
	c := candidates{t.live, map[string][]*line{}}
	for _, l := range t.waiting.lines {
		c.lines[l.user] = append(c.lines[l.user], l)
	}
	return c
}

func (c candidates) Users() (users []string) {
	for user := range c.lines {
		users = append(users, user)
	}
	return users
}

func (c candidates) Oldest(user string) (oldest jobs.ID) {
	for _, l := range c.lines[user] {
		for _, k := range l.possible {
			if id := k.oldest().ID; k.couldRun() && (oldest == 0 || id < oldest) {
				oldest = id
			}
		}
	}
	return oldest
}

func (c candidates) CouldRun(id jobs.ID) bool {
	j := c.live[id]
	return j != nil && j.kind != nil && j.kind.couldRun()
}
