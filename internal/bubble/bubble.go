// Package bubble runs tests on a fake clock.
package bubble

import (
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
)

// Test is [synctest.Test], except that with the race detector it runs on one thread.
//
// In a bubble, Go 1.26 fires a timer that is already due on the thread that sets or awaits
// it, with one context of the race detector for all threads. Two at once crash the process.
// The detector goes by synchronisation and not by timing, so it needs no second thread.
func Test(t *testing.T, f func(*testing.T)) {
	t.Helper()
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		narrowed.Lock()
		defer narrowed.Unlock()
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	}
	synctest.Test(t, f) //nolint:forbidigo // this is the one caller
}

// narrowed keeps a parallel test from restoring GOMAXPROCS under another.
var narrowed sync.Mutex
