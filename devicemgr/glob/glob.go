// Package glob finds devices by path: each device node that a pattern matches,
// directly or through links, is one device, and its file name is its id.
package glob

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/internal/leaf/pathwatch"
)

// Pattern is a [devicemgr.Source]: an absolute path in which any part may have
// a shell's wildcards: *, ?, [a-z] and [!a-z]. They skip hidden files. The
// folders need not exist yet.
type Pattern string

// Check says what is wrong with the pattern, if anything.
func (p Pattern) Check() error {
	if !filepath.IsAbs(string(p)) || len(pathwatch.Split(string(p))) == 0 {
		return fmt.Errorf("%q must be an absolute path, such as /dev/dongles/*", p)
	}
	if strings.Contains(string(p), "**") {
		return fmt.Errorf("%q: ** is not supported; write one * for each level", p)
	}
	if strings.Contains(string(p), "{") || strings.HasSuffix(string(p), "/") {
		return fmt.Errorf("%q: a pattern cannot have {a,b} or end in /; use * or [ab]", p)
	}
	for _, part := range pathwatch.Split(string(p)) {
		if _, err := path.Match(part, ""); err != nil {
			return fmt.Errorf("%q: %w", p, err)
		}
	}
	return nil
}

// Scan implements [devicemgr.Source].
func (p Pattern) Scan(context.Context) (devicemgr.Findings, error) {
	if err := p.Check(); err != nil {
		return devicemgr.Findings{}, err
	}
	paths := []string{"/"}
	for _, part := range pathwatch.Split(string(p)) {
		var next []string
		for _, dir := range paths {
			found, err := pathwatch.Expand(dir, part)
			if err != nil {
				return devicemgr.Findings{}, err
			}
			next = append(next, found...)
		}
		paths = next
	}

	var findings devicemgr.Findings
	for _, path := range paths {
		switch info, err := device.Stat(path); {
		case pathwatch.Absent(err), errors.Is(err, device.ErrFolder):
		case errors.Is(err, device.ErrNotDevice):
			findings.Problems = append(findings.Problems, path+" matches, but is not a device node")
		case err != nil:
			return devicemgr.Findings{}, err
		default:
			id := api.CleanID(filepath.Base(path))
			nodes := []devicemgr.Node{devicemgr.Node(info.Node(path))}
			findings.Devices = append(findings.Devices, devicemgr.Device{ID: id, Identity: filepath.Base(path), Instance: info.Instance(id), Nodes: nodes})
		}
	}
	return findings, nil
}

// Watch implements [devicemgr.Source].
func (p Pattern) Watch(ctx context.Context, hint func()) error {
	return pathwatch.Watch(ctx, []string{string(p)}, pathwatch.Presence, hint)
}
