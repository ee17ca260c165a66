package cgroup

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/cgroup/internal/shim"
)

const (
	// refillAfter lets a command that has just started, and the news of that, have the
	// processor before the next shim does.
	refillAfter = 20 * time.Millisecond
	// exitTimeout is how long a host that is closed waits for its shim to exit.
	exitTimeout = time.Second
)

// shimStarter starts a host's shims, and may keep one waiting.
type shimStarter struct {
	confined bool
	// tmpfs are the folders given to UseOwnTmpfs.
	tmpfs []string

	mu sync.Mutex
	// keeping is true between keepOne and close. spare is nil while none is waiting.
	keeping bool
	spare   *spareShim
}

func (s *shimStarter) start() (*shim.Shim, error) {
	return shim.Start(s.confined && slices.Contains(s.tmpfs, "/dev/shm"))
}

// keepOne has one shim waiting from now on.
func (s *shimStarter) keepOne() {
	s.mu.Lock()
	s.keeping = true
	s.mu.Unlock()
	s.refill()
}

func (s *shimStarter) refill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.keeping || s.spare != nil {
		return
	}
	spare := &spareShim{started: make(chan struct{})}
	s.spare = spare
	go func() {
		defer close(spare.started)
		spare.inherited = inheritance()
		spare.shim, _ = s.start() // the next try gives the error
	}()
}

// use calls run with the waiting shim. If there is none that will do, or that has died,
// it calls run with a new one.
func (s *shimStarter) use(run func(*shim.Shim) error) (*shim.Shim, error) {
	if spare := s.takeSpare(); spare != nil {
		defer time.AfterFunc(refillAfter, s.refill)
		if spare.inherited != inheritance() {
			spare.shim.Discard()
		} else if err := run(spare.shim); !errors.Is(err, shim.ErrGone) {
			return spare.shim, err
		}
	}
	fresh, err := s.start()
	if err != nil {
		return nil, err
	}
	return fresh, run(fresh)
}

// takeSpare returns nil if none is waiting, or if it could not start.
func (s *shimStarter) takeSpare() *spareShim {
	s.mu.Lock()
	spare := s.spare
	s.spare = nil
	s.mu.Unlock()
	if spare == nil {
		return nil
	}
	<-spare.started
	if spare.shim == nil {
		return nil
	}
	return spare
}

func (s *shimStarter) close() {
	s.mu.Lock()
	s.keeping = false
	s.mu.Unlock()
	if spare := s.takeSpare(); spare != nil {
		select {
		case <-spare.shim.Discard():
		case <-time.After(exitTimeout):
		}
	}
}

// spareShim has been started before there was a command for it.
type spareShim struct {
	// started is closed when the others are set. shim is nil if it could not start.
	started   chan struct{}
	shim      *shim.Shim
	inherited string
}

// inheritance is what a command gets from this process, and others may change while a shim waits.
func inheritance() string {
	var all strings.Builder
	for _, name := range []string{"cgroup", "limits", "oom_score_adj"} {
		text, _ := os.ReadFile("/proc/self/" + name) // what cannot be read cannot be compared
		all.Write(text)
	}
	var cpus unix.CPUSet
	_ = unix.SchedGetaffinity(os.Getpid(), &cpus)
	priority, _ := unix.Getpriority(unix.PRIO_PROCESS, os.Getpid())
	fmt.Fprint(&all, cpus, priority)
	return all.String()
}
