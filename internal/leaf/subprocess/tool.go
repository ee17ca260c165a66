package subprocess

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
)

// Tool runs a plug-in or a vendor's program, time after time. It starts nothing while
// a run that it has killed is still there, so that those stuck in a driver cannot
// pile up. The zero Tool is ready.
type Tool struct {
	stuck atomic.Int32
}

// Run adds c.Env to this process's environment, less what the Mesos agent put there.
// read, if not nil, is given the output of a run that succeeded. Any error, also
// that of read, ends with the program's stderr.
func (t *Tool) Run(ctx context.Context, c Command, read func(stdout []byte) error) ([]byte, error) {
	if t.stuck.Load() > 0 {
		return nil, errors.New("an earlier run hangs and cannot be killed, so no other is started")
	}
	c.Env = slices.Concat(slices.DeleteFunc(os.Environ(), isFromAgent), c.Env)
	output, err := Run(ctx, c)
	if stuck, ok := errors.AsType[stuckError](err); ok {
		t.stuck.Add(1)
		go func() {
			<-stuck.gone
			t.stuck.Add(-1)
		}()
	}
	if err == nil && read != nil {
		err = read(output.Stdout)
	}
	if complaint := output.Complaint(1000); err != nil && complaint != "" {
		err = fmt.Errorf("%w; its stderr: %s", err, complaint)
	}
	return output.Stdout, err
}

func isFromAgent(variable string) bool {
	return strings.HasPrefix(variable, "MESOS_") || strings.HasPrefix(variable, "LIBPROCESS_")
}
