// Package cgroup starts, confines, limits and kills process trees, on cgroup
// v1, v2 and hybrid hosts.
//
// # The life of a group
//
//	cgroup.RunShim()                        // first in main
//	host, err := cgroup.Open(runDir)        // once; OpenUnconfined needs no root
//	group, err := host.NewGroup(user, limits)
//	err = group.SetDevices(devices)         // also later, while it runs
//	process, err := group.Start(ctx, command)
//	<-process.Done()
//	err = group.Destroy(ctx)                // nil means that no process is left
//
// A process starts as a shim: the calling program run again, which confines itself
// and then execs the command. Begin main with [RunShim]. After [Host.Expect], one shim is
// always waiting for the next command.
//
// A caller that crashes leaves its groups behind. If it has stored [Host.Ref]
// somewhere, another process can end them with [Reap].
//
// # What a process in a group can do
//
//   - It can open the standard nodes and those given to [Group.SetDevices], and no
//     other device, from its first instruction.
//   - It has its own copy of each such node, at a path that stays the same when
//     the node behind it changes.
//   - It sees nothing else of the run folder, and cannot write to any cgroup.
//   - It has no capabilities, and cannot gain any.
//
// With [Group.UseImage] it sees the files of a container image in place of the
// host's. Podman or Docker only supplies those, so all of the above holds.
//
// Each group is directly below the caller's own cgroup, so that whoever supervises
// the caller also accounts for the groups and can remove them. Under a Mesos agent
// on v2, that is the cgroup of the caller's container.
package cgroup
