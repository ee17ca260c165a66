// Barereader is the least that an executor could do about hotplug, as a baseline for
// benchmarks. It posts one UPDATE for each uevent of a macvtap device.
package main

import (
	"bytes"
	"context"
	"log"
	"os"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/mesos"
)

func main() { log.Fatal(run(context.Background())) }

func run(ctx context.Context) error {
	env, err := mesos.ParseEnvironment(os.Getenv)
	if err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_KOBJECT_UEVENT)
	if err == nil {
		err = unix.Bind(socket, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: 1})
	}
	if err != nil {
		return err
	}
	agent := mesos.NewClient(env)
	stream, err := agent.Subscribe(ctx, mesos.Subscribe{})
	if err != nil {
		return err
	}
	go func() {
		for event, err := stream.Next(); err == nil && event.Type != mesos.EventShutdown; event, err = stream.Next() {
			continue
		}
		os.Exit(0)
	}()
	for event := make([]byte, 8192); err == nil; {
		status := mesos.TaskStatus{TaskID: mesos.ID{Value: "capacity"}, State: mesos.TaskRunning, Source: mesos.SourceExecutor, UUID: mesos.NewUUID()}
		err = agent.Send(ctx, mesos.Call{Type: mesos.CallUpdate, Update: &mesos.Update{Status: status}})
		for n := 0; err == nil && !bytes.Contains(event[:n], []byte("\x00SUBSYSTEM=macvtap\x00")); {
			n, err = unix.Read(socket, event)
		}
	}
	return err
}
