package engine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scripted is a Docker that is a shell script, run in a folder of its own.
func scripted(t *testing.T, script string) (e Engine, dir string) {
	dir = t.TempDir()
	return Engine{Command: []string{"sh", "-c", `cd "$0"; ` + script, dir}, Docker: true, Dir: dir + "/records"}, dir
}

func exists(path ...string) bool { return !isMissing(filepath.Join(path...)) }

func TestAnEngineThatHangsIsGivenUp(t *testing.T) {
	defer func(was time.Duration) { answerTimeout = was }(answerTimeout)
	answerTimeout = 50 * time.Millisecond
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()

	e, _ := scripted(t, "exec sleep 600")
	if _, err := e.Find(ctx, "lab", true); err == nil || !strings.Contains(err.Error(), "docker image: no answer within 50ms") {
		t.Errorf("got %v", err)
	}
	e, _ = scripted(t, "sleep 0.2")
	for _, verb := range []string{"pull", "export"} {
		must(t, e.run(ctx, nil, verb))
	}
}

// stuck keeps a command from being waited for, as a dead disk would.
type stuck struct {
	begun func()
	freed chan struct{}
}

func (s stuck) Write(p []byte) (int, error) {
	s.begun()
	<-s.freed
	return len(p), nil
}

func TestACommandThatDoesNotEndIsLeftBehind(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	out := stuck{cancel, make(chan struct{})}
	defer close(out.freed)
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, []string{"echo"}, nil, out) }()
	select {
	case err := <-ended:
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	case <-time.After(20 * time.Second):
		t.Error("it is still waited for")
	}
}

// Docker's daemon goes on with a request whose client has been killed.
func TestAContainerThatAppearsLateIsStillRemoved(t *testing.T) {
	const docker = `case $1 in
		create) touch asked; exec sleep 600;;
		rm) if test -e "$5"; then rm "$5"; echo "$5"; else echo "Error: No such container: $5" >&2; fi;;
	esac`
	interrupted := func(t *testing.T) (Engine, string) {
		e, dir := scripted(t, docker)
		c, err := e.Record("late")
		must(t, err)
		ctx, kill := context.WithCancel(t.Context())
		go func() {
			for ctx.Err() == nil && !exists(dir, "asked") {
				time.Sleep(time.Millisecond)
			}
			kill()
		}()
		if _, err := c.Create(ctx, Image{ID: "id"}); !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
		must(t, c.Remove(t.Context()))
		must(t, e.Sweep(t.Context()))
		return e, dir
	}

	t.Run("it appears", func(t *testing.T) {
		e, dir := interrupted(t)
		must(t, os.WriteFile(dir+"/late", nil, 0o600))
		must(t, e.Sweep(t.Context()))
		if exists(dir, "late") || exists(e.Dir, "late") {
			t.Error("the container or its record is left")
		}
	})
	t.Run("it never does", func(t *testing.T) {
		e, _ := interrupted(t)
		must(t, os.Chtimes(filepath.Join(e.Dir, "late", requestedFile), time.Time{}, time.Now().Add(-time.Hour)))
		must(t, e.Sweep(t.Context()))
		if exists(e.Dir, "late") {
			t.Error("the record is left")
		}
	})
	t.Run("it is refused", func(t *testing.T) {
		e, _ := scripted(t, "test $1 != create")
		c, err := e.Record("refused")
		must(t, err)
		if _, err := c.Create(t.Context(), Image{ID: "id"}); err == nil {
			t.Error("it was created")
		}
		must(t, c.Remove(t.Context()))
		if exists(e.Dir, "refused") {
			t.Error("the record is left")
		}
	})
}

func TestATreeDeeperThanTheLimitOnDescriptorsIsRemoved(t *testing.T) {
	e, dir := scripted(t, "true")
	c, err := e.Record("deep")
	must(t, err)
	must(t, os.MkdirAll(c.path("files/"+strings.Repeat("d/", 500)), 0o755))
	must(t, errors.Join(os.MkdirAll(dir+"/outside/kept", 0o755), os.Symlink(dir+"/outside", c.path("files/link"))))

	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 128, Max: limit.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	must(t, c.Remove(t.Context()))
	if exists(e.Dir, "deep") || !exists(dir, "outside/kept") {
		t.Error("the record is left, or a link was followed")
	}
}
