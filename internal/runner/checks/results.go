// Package checks keeps broken devices from tasks. [Results] tells the registry how each task
// has ended, and [Checker] runs the checks that the registry then finds due.
package checks

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/runner"
)

// deviceCauses are those of the failures that a broken device can cause.
var deviceCauses = []api.Cause{api.CauseExited, api.CauseTimeLimit, api.CauseDeviceRemoved, api.CausePrepareFailed, api.CauseUnhealthy}

// Results is the hook of a task that has devices.
type Results struct {
	runner.NopHook
	Upkeep devicemgr.Upkeep
}

// Destroyed comes before the release, so no other task gets a device ahead of its check.
func (r Results) Destroyed(ctx context.Context, e *runner.Execution, result runner.Result) runner.Result {
	if !slices.Contains(deviceCauses, result.Cause) {
		return result
	}
	if err := r.Upkeep.NoteResult(ctx, e.Allocation.Claim, workOf(e.Task), result.State != runner.Finished); err != nil {
		result.Message += "; that could not be recorded for its devices: " + err.Error()
	}
	return result
}

// workOf is the same for a user's commands that differ only in their numbers.
func workOf(t *runner.Task) string {
	words := strings.FieldsFunc(fmt.Sprintf("%q", t.Command.Args), unicode.IsDigit)
	sum := sha256.Sum256([]byte(t.Account.Name + " " + strings.Join(words, "")))
	return hex.EncodeToString(sum[:8])
}
