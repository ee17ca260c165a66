package slurm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/lane"
	"github.com/hotbay/hotbay/slurm/internal/board"
)

const (
	// writeTimeout is how long a job that has yet to start waits for the state folder.
	writeTimeout = 30 * time.Second
	// abandonTimeout is how long one that has ended does.
	abandonTimeout = time.Second
)

// page is a site's record in the state folder. It is locked while the site lives.
type page struct {
	Ref string `json:"ref"`
	// Intents gives the task for the name of each job that it wants.
	Intents map[string]string `json:"intents"`
	// Jobs are those that Slurm has shown, by name, until it has shown their end.
	Jobs map[string]entry `json:"jobs,omitempty"`
	// Changed is when a job of the site's was last asked for or cancelled.
	Changed time.Time `json:"changed"`
}

// entry is what it takes to clear up after a job.
type entry struct {
	identity
	// Devices are the ids of those that a placeholder keeps Slurm off.
	Devices []string `json:"devices,omitempty"`
}

// book keeps a site's page.
type book struct {
	board  board.Board
	id     string
	unlock func()
	// writes keeps a stalled state folder from blocking whoever needs mu.
	writes *lane.Lane

	mu     sync.Mutex
	page   page
	serial int
}

func openBook(stateDir, ref string) (b *book, err error) {
	b = &book{
		board: board.Board{Dir: filepath.Join(stateDir, "slurm")}, id: strings.ToLower(rand.Text()[:10]),
		writes: lane.New(writeTimeout, func() {}),
		page:   page{Ref: ref, Intents: map[string]string{}, Jobs: map[string]entry{}},
	}
	if b.unlock, err = b.board.Own(b.id); err == nil {
		// Only by its page is a dead site found, and its lock removed. If the disk
		// is full, the first job will say so.
		_ = b.save(context.Background())
	}
	return b, err
}

// save writes the page as it is when its turn comes.
func (b *book) save(ctx context.Context) error {
	err := b.writes.Do(ctx, func() error { return board.Write(b.board, b.id, b.read(), true) })
	if errors.Is(err, lane.ErrStalled) {
		return fmt.Errorf("%s is stalled: %w", b.board.Dir, err)
	}
	return err
}

// intend returns the name for a job, once it is on disk that Slurm may have it.
func (b *book) intend(prefix, task string) (string, error) {
	b.mu.Lock()
	b.serial++
	name := fmt.Sprintf("%s%s-%d", prefix, b.id, b.serial)
	b.page.Intents[name], b.page.Changed = task, time.Now()
	b.mu.Unlock()
	if err := b.save(context.Background()); err != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.page.Intents, name)
		return "", fmt.Errorf("record a Slurm job before asking for it: %w", err)
	}
	return name, nil
}

// record must succeed before the job runs anything, or has a task behind it.
func (b *book) record(e entry) error {
	b.mu.Lock()
	b.page.Jobs[e.Name] = e
	b.mu.Unlock()
	if err := b.save(context.Background()); err != nil {
		return fmt.Errorf("record Slurm job %d: %w", e.ID, err)
	}
	return nil
}

// forget drops the entry of a job that has ended. The next write will do.
func (b *book) forget(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.page.Jobs, name)
}

// abandon has the job cancelled whenever it is seen again.
func (b *book) abandon(name string) {
	b.mu.Lock()
	delete(b.page.Intents, name)
	b.page.Changed = time.Now()
	b.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), abandonTimeout)
	defer cancel()
	_ = b.save(ctx) // the page as it was serves as well
}

func (b *book) read() page {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.page
	p.Intents, p.Jobs = maps.Clone(p.Intents), maps.Clone(p.Jobs)
	return p
}

// close leaves the page if a job has been asked for, since that may yet turn up.
func (b *book) close() {
	// After the writes under way. If they are stalled, the lock ends with the process.
	_ = b.writes.Do(context.Background(), func() error {
		if b.read().Changed.IsZero() {
			b.board.Remove(b.id)
		}
		b.unlock()
		return nil
	})
}
