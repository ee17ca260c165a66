package batch

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/hotbay/hotbay/executor/account"
	"github.com/hotbay/hotbay/internal/jobs"
)

// One user's jobs that have not ended are limited by whichever comes first.
const (
	maxQueued     = 50_000
	maxQueuedSize = 32 << 20
)

func refuse(status int, message string) error { return &jobs.Refusal{Status: status, Message: message} }

// admit decides whether the caller may ask for this.
func (s *Scheduler) admit(ctx context.Context, caller account.Account, request jobs.Request) error {
	switch {
	case request.User != "" && request.User != caller.Name:
		return refuse(http.StatusForbidden, fmt.Sprintf("you are %s, and cannot run a job as %.80q", caller.Name, request.User))
	case caller.UID == 0 && !s.AllowRoot:
		return refuse(http.StatusForbidden, "jobs do not run as root: submit as another user, or start the scheduler with --allow-root")
	case request.Project != "" && !isAmong(ctx, caller, s.Policy().Projects[request.Project].Members):
		return refuse(http.StatusForbidden, fmt.Sprintf("the scheduler's policy does not list %s in a project %.80q", caller.Name, request.Project))
	default:
		return nil
	}
}

// enqueue returns once the job is on disk. size is that of the request.
func (s *Scheduler) enqueue(request jobs.Request, size int) (jobs.ID, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.history.withKey(request.User, request.Key); r != nil {
		return r.ID, nil
	}
	count, total := 0, size
	for _, r := range s.live {
		switch {
		case r.User != request.User:
		case request.Key != "" && r.Key == request.Key:
			return r.ID, nil
		default:
			count, total = count+1, total+r.Size
		}
	}
	if count >= maxQueued || total > maxQueuedSize {
		return 0, refuse(http.StatusTooManyRequests, fmt.Sprintf(
			"%s has %d jobs that have not ended; the limit is %d, or %d MiB of requests", request.User, count, maxQueued, maxQueuedSize>>20))
	}
	if err := s.history.checkRoom(request.User); err != nil {
		return 0, refuse(http.StatusTooManyRequests, err.Error())
	}

	s.lastID++ // a failed write may be on disk all the same, so its id is spent
	r := &record{Job: jobs.Job{ID: s.lastID, Request: request, State: jobs.Waiting, Submitted: time.Now()}, Size: size}
	if err := s.store.write(&s.state, []*record{r}, nil); err != nil {
		return 0, fmt.Errorf("the job was not accepted: %w", err)
	}
	s.jobs[r.ID], s.live[r.ID] = r, r
	s.touch(r)
	s.fleet.Wake()
	s.Log.Info("a job is queued", "job", r.ID, "user", r.User, "project", r.Project)
	return r.ID, nil
}

// find needs the lock.
func (s *Scheduler) find(id jobs.ID) (*record, error) {
	if r := s.jobs[id]; r != nil {
		return r, nil
	}
	return nil, refuse(http.StatusNotFound, fmt.Sprintf("there is no job %d", id))
}

// kill returns once the wish is on disk. The next round carries it out.
func (s *Scheduler) kill(id jobs.ID, wish killing, admin bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, err := s.find(id)
	switch {
	case err != nil:
		return err
	case r.User != wish.By && !admin:
		return refuse(http.StatusForbidden, fmt.Sprintf("job %d belongs to %s", id, r.User))
	case r.State.Ended() || r.Kill != nil:
		return nil
	}
	r.Kill = &wish
	if err := s.store.write(&s.state, []*record{r}, nil); err != nil {
		r.Kill = nil
		return err
	}
	s.fleet.Wake()
	return nil
}

// await returns a job as soon as it is ready, or else as it is after a while.
func (s *Scheduler) await(ctx context.Context, id jobs.ID, viewer string, patience time.Duration, ready func(*record) bool) (jobs.Job, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		r, err := s.find(id)
		if err != nil {
			return jobs.Job{}, err
		} else if ready(r) || ctx.Err() != nil {
			return r.view(viewer), nil
		}
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
}
