package devicemgr_test

import (
	"context"
	"fmt"
	"os"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/glob"
)

func ExampleRegistry_Claim() {
	ctx := context.Background()
	runDir, err := os.MkdirTemp("", "example-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(runDir)

	// This process starts no tasks, so there would be nothing to reap.
	registry, err := devicemgr.Open(devicemgr.Options{RunDir: runDir, Reap: func(context.Context, string) error { return nil }})
	if err != nil {
		panic(err)
	}
	defer registry.Close()
	registry.SetChain(ctx, devicemgr.Chain{Classes: map[string]devicemgr.Class{"source": {Source: glob.Pattern("/dev/zero")}}})

	want := devicemgr.Want{Holder: api.Holder{Task: "job"}, Requests: []api.Request{{Class: "source"}}}
	claims, err := registry.Claim(ctx, want)
	if err != nil {
		panic(err)
	}
	_, err = registry.Claim(ctx, want)
	fmt.Println(err)
	fmt.Println(claims[0].Release())
	// Output:
	// devices unavailable: 1 of class source wanted, 0 free; zero: it is claimed (held by task job)
	// <nil>
}
