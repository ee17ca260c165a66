package plugin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/subprocess"
)

const powerTimeout = time.Minute

// Power is a program and its first arguments, as a [devicemgr.Switch]. Its last two are on or
// off, and the device's id. It reads the [api.Device] on standard input, and finds each
// attribute in a variable too, as "port" in HOTBAY_ATTR_PORT.
//
// The path is absolute. As root, it must pass [Trusted] at each run.
type Power []string

// Switch implements [devicemgr.Switch].
func (p Power) Switch(ctx context.Context, on bool, d api.Device) error {
	data, err := json.Marshal(d)
	if err = errors.Join(err, Trusted(p[0])); err != nil {
		return err
	}
	action := api.PowerOff
	if on {
		action = api.PowerOn
	}
	env := []string{api.EnvDevices + "=" + d.ID, api.EnvDeviceNames + "=" + d.NameOrID()}
	spelling := strings.NewReplacer(".", "_", "/", "_", "-", "_")
	for name, value := range d.Attributes {
		env = append(env, "HOTBAY_ATTR_"+strings.ToUpper(spelling.Replace(name))+"="+strings.ReplaceAll(value, "\x00", ""))
	}
	ctx, cancel := context.WithTimeoutCause(ctx, powerTimeout, fmt.Errorf("it took longer than %s", powerTimeout))
	defer cancel()
	_, err = new(subprocess.Tool).Run(ctx, subprocess.Command{
		Path: p[0], Args: slices.Concat(p[1:], []string{string(action), d.ID}), Env: env, Stdin: bytes.NewReader(append(data, '\n')),
	}, nil)
	return err
}
