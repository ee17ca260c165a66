package slurm

import (
	"fmt"
	"slices"
	"time"

	"github.com/hotbay/hotbay/slurm/internal/ask"
)

// notice is how long before its placeholder's time limit a task is ended.
const notice = 10 * time.Second

// keepChecking tells the holds whose placeholders Slurm has ended. Only a good
// answer is proof of that.
func (s *Site) keepChecking() {
	for {
		now, changed := s.current()
		s.mu.Lock()
		all := slices.Clone(s.placeholders)
		s.mu.Unlock()
		for _, p := range all {
			if p.ID != 0 && p.lost.Err() == nil && now.Failure == "" && !now.began.Before(p.granted) {
				s.check(now, p)
			}
		}
		select {
		case <-changed:
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *Site) check(now state, p *placeholder) {
	switch job, err := s.find(s.ctx, now, p.identity); {
	case err != nil: // the next poll tries again
	case job.ID == 0 || job.State.Ended():
		p.lose(fmt.Errorf("Slurm has ended the task's placeholder, job %d", p.ID)) //nolint:staticcheck // a name
	case job.State != ask.Running && job.State != "CONFIGURING":
		p.lose(fmt.Errorf("Slurm has taken back the task's placeholder, job %d, which is %s", p.ID, job.State)) //nolint:staticcheck // a name
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(p.holds) > 0 {
			p.expireAt(job.Ends)
		}
	}
}

// expireAt has the placeholder lost shortly before that time, which the operator
// may move. Once it is settled, the caller must hold the site's lock.
func (p *placeholder) expireAt(ends int64) {
	if p.expiry != nil {
		p.expiry.Stop()
	}
	if p.ends = ends; ends != 0 {
		p.expiry = time.AfterFunc(time.Until(time.Unix(ends, 0))-notice, func() {
			p.lose(fmt.Errorf("the task's placeholder, job %d, is about to reach its time limit in Slurm", p.ID))
		})
	}
}

// young reports whether most of its time lies ahead. The caller holds the site's lock.
func (p *placeholder) young() bool {
	return p.ends == 0 || time.Until(time.Unix(p.ends, 0))-notice > time.Since(p.granted)
}
