package config

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/hotbay/hotbay/devicemgr/plugin"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

const (
	defaultPath = "/etc/hotbay/config.yaml"
	maxSize     = 1 << 20

	// pollInterval is how often the file is read. Where a tripwire can be set, as it
	// cannot on a network file system, that is left out until the wire trips.
	pollInterval = time.Second
	// settleTime is how long a change must stand, since an editor may empty or
	// remove the file on its way to saving it.
	settleTime = 100 * time.Millisecond
)

// RestartAdvice says how to apply an edit of [Startup].
const RestartAdvice = "restart Hotbay's services, the scheduler with another --executor-env such as EDIT=2"

// Live is the last good config of a file that may be edited.
type Live struct {
	path string
	// named is true if the path is not the default, so a missing file is a problem.
	named   bool
	seen    reading
	current atomic.Pointer[Config]
}

// Open reads the file at flag, else at $HOTBAY_CONFIG, else at the default path.
// Only the first must exist.
func Open(flag string) (*Live, error) {
	named := cmp.Or(flag, os.Getenv("HOTBAY_CONFIG"))
	l := &Live{path: cmp.Or(named, defaultPath), named: named != ""}
	l.seen = read(l.path)
	if err := l.seen.err; err != nil && (flag != "" || !errors.Is(err, fs.ErrNotExist)) {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	config, err := l.parse()
	if err != nil {
		return nil, err
	}
	l.current.Store(&config)
	return l, nil
}

// OwnDirVariable names a folder for a user who runs Hotbay without root. It takes the
// place of run_dir and state_dir, and turns off all that needs root.
const OwnDirVariable = "HOTBAY_OWN_DIR"

func (l *Live) parse() (Config, error) {
	config, err := Parse(l.path, l.seen.data)
	if dir := os.Getenv(OwnDirVariable); dir != "" && os.Geteuid() != 0 {
		config.Startup = Startup{RunDir: filepath.Join(dir, "run"), StateDir: filepath.Join(dir, "host"), Slurm: config.Slurm}
	}
	return config, err
}

// Path is that of the file, which may not exist.
func (l *Live) Path() string { return l.path }

// Current returns the config in force.
func (l *Live) Current() Config { return *l.current.Load() }

// Problem says what was odd about the file at Open. Call it before Follow.
func (l *Live) Problem() error {
	if l.named && l.seen.err != nil {
		return fmt.Errorf("%s does not exist, so the defaults apply", l.path)
	}
	return nil
}

// Follow calls changed after each edit, until ctx ends, with the config now in
// force and with what kept the edit from taking effect in full.
func (l *Live) Follow(ctx context.Context, changed func(Config, error)) {
	wire := newTripwire()
	defer wire.close()
	l.follow(ctx, wire, changed)
}

// changeWaiter is a [tripwire].
type changeWaiter interface {
	set(path string) bool
	wait(ctx context.Context, timeout time.Duration)
}

func (l *Live) follow(ctx context.Context, wire changeWaiter, changed func(Config, error)) {
	last := l.seen
	pause := pollInterval
	for quiet := false; ; {
		if quiet {
			wire.wait(ctx, longestSleep)
		}
		// The pause follows the wait, since the wire trips as an edit begins: the file may be empty.
		if !wake.Sleep(ctx, pause) {
			return
		}
		isSet := wire.set(l.path)
		now := read(l.path)
		// Any other error may pass with no change to the file.
		quiet = isSet && (now.err == nil || errors.Is(now.err, fs.ErrNotExist))
		pause = pollInterval
		if !now.equal(last) {
			last = now
			quiet = false
			pause = settleTime
		} else if !now.equal(l.seen) {
			l.seen = now
			problem := l.reload()
			changed(l.Current(), problem)
		}
	}
}

func (l *Live) reload() error {
	config, err := l.parse()
	if err = cmp.Or(l.seen.err, err); err != nil {
		return fmt.Errorf("the previous config stays in force: %w", err)
	}
	if running := l.Current().Startup; !reflect.DeepEqual(config.Startup, running) {
		config.MustRestart = config.hiddenFrom(running)
		config.Startup = running
		err = fmt.Errorf("%s: a change to run_dir, state_dir, isolation, host_tmpfs, slurm or containers applies only to executors that start later: %s", l.path, RestartAdvice)
	}
	l.current.Store(&config)
	return err
}

// reading is the result of reading the file once.
type reading struct {
	data []byte
	err  error
}

func read(path string) reading {
	file, err := os.Open(path)
	if err != nil {
		return reading{err: err}
	}
	defer file.Close()
	if err := plugin.Trusted(path); err != nil {
		return reading{err: err}
	}
	data, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if len(data) > maxSize {
		return reading{err: fmt.Errorf("%s is larger than %d bytes", path, maxSize)}
	}
	return reading{data, err}
}

func (r reading) equal(o reading) bool {
	return bytes.Equal(r.data, o.data) && fmt.Sprint(r.err) == fmt.Sprint(o.err)
}
