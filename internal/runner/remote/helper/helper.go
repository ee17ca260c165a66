// Package helper is the part of streams that runs inside a task, with the task's user,
// devices, limits and image. It is the executor's own program under another name, and
// talks to its client over a socket that is its stdin.
//
// The task can tamper with a helper, so nobody trusts what one says.
package helper

import (
	"net"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/hotbay/hotbay/api"
)

// Name is a helper's argv[0].
const Name = "hotbay-helper"

// Verb is a helper's first argument.
type Verb string

// The verbs.
const (
	SSH = Verb(api.StreamSSH)
	Put = Verb(api.StreamPut)
	Get = Verb(api.StreamGet)
	// GetWithin is Get with no absolute paths, for a task that has ended.
	GetWithin Verb = "get-within"
	// Has exits with 0 if its argument exists.
	Has Verb = "has"
)

// A program that embeds the executor need not know of helpers, so they start here and not in main.
func init() {
	if len(os.Args) < 2 || os.Args[0] != Name {
		return
	}
	// Its memory and its threads count against the task.
	debug.SetGCPercent(25)
	runtime.GOMAXPROCS(2)
	if run(Verb(os.Args[1]), os.Args[2:]) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

func run(verb Verb, args []string) error {
	if verb == Has && len(args) == 1 {
		_, err := os.Lstat(args[0])
		return err
	}
	client, err := net.FileConn(os.Stdin)
	if err != nil {
		return err
	}
	switch verb {
	case SSH:
		return serveSSH(client)
	case Put:
		return servePut(client)
	default:
		return serveGet(client, verb == Get)
	}
}
