// Package cgroup starts, confines, limits and kills process trees, on cgroup
// v1, v2 and hybrid hosts.
//
// A [Host] makes each [Group] directly below the caller's own cgroup, so that
// whoever supervises the caller also accounts for the groups and can remove
// them. Under a Mesos agent on v2, that is the cgroup of the caller's container.
// A process in a group
//
//   - can open the standard nodes and those given to [Group.SetDevices], and no
//     other device, from its first instruction;
//   - has its own copy of each such node, at a path that stays the same when
//     the node behind it changes;
//   - sees nothing else of the run folder, and cannot write to any cgroup;
//   - has no capabilities, and cannot gain any.
//
// With [Group.UseImage] the processes see the files of a container image in place
// of the host's. Podman or Docker only supplies those, so all of the above holds.
//
// Processes start through a shim, which is the calling program run again. So
// its main function must begin with [RunShim].
//
// A caller that crashes leaves its groups behind. If it has stored [Host.Ref]
// somewhere, another process can end them with [Reap].
package cgroup
