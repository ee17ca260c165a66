package plugin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
)

// Serve is the whole main function of an exec plug-in. It answers one call with
// p, and exits with 1 if that fails.
func Serve(p devicemgr.Plugin) {
	if err := serve(context.Background(), p, os.Args[len(os.Args)-1], os.Getenv(versionsVariable), os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve(ctx context.Context, p devicemgr.Plugin, verb, versions string, in io.Reader, out io.Writer) error {
	if err := negotiate(versions); err != nil {
		return err
	}
	if verb != "prepare" && verb != "release" {
		var sofar api.Inventory
		if err := json.NewDecoder(in).Decode(&sofar); err != nil {
			return fmt.Errorf("read the inventory: %w", err)
		}
		result, err := p.Discover(ctx, sofar.Clone())
		if err != nil {
			return err
		}
		return json.NewEncoder(out).Encode(result.Clone())
	}

	var use api.Use
	if err := json.NewDecoder(in).Decode(&use); err != nil {
		return fmt.Errorf("read the device: %w", err)
	}
	if releaser, ok := p.(devicemgr.Releaser); ok && verb == "release" {
		return releaser.Release(ctx, use)
	}
	preparer, ok := p.(devicemgr.Preparer)
	if !ok || verb != "prepare" {
		return fmt.Errorf("this plug-in has no %s step", verb)
	}
	result, err := preparer.Prepare(ctx, use)
	if err != nil {
		return err
	}
	result.Version = api.Version
	return json.NewEncoder(out).Encode(result)
}

// negotiate takes an empty list, as when a person runs the plug-in, for agreement.
func negotiate(versions string) error {
	ours := strconv.Itoa(api.Version)
	offered := strings.Split(cmp.Or(versions, ours), ",")
	if slices.Contains(offered, ours) {
		return nil
	}
	behind := "Hotbay"
	if first, _ := strconv.Atoi(offered[0]); first > api.Version {
		behind = "the plug-in"
	}
	return fmt.Errorf("the plug-in speaks version %s and Hotbay %s: upgrade %s", ours, versions, behind)
}
