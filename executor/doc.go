// Package executor is Hotbay's Mesos executor: one long-lived process that runs many
// tasks, gives each its own devices, and reports the host's capacity.
//
// To build one, open a [cgroup.Host] to confine the tasks and a [devicemgr.Registry]
// to find and claim the devices, and pass both to [Run] with the environment that the
// agent has set. The example does that. The program must call [cgroup.RunShim] first
// in main, because it starts every task through a copy of itself.
//
// The package is an adapter between the agent and a task runner that knows no Mesos:
//
//   - executor.go is the loop. It owns the set of tasks, and it alone sends terminal
//     updates, so each task gets exactly one. Nothing on it blocks.
//   - launch.go turns a LAUNCH into tasks, and chooses their allocator and hooks.
//   - status.go turns what becomes of a task into status updates.
//   - report.go sends the registry's reports as updates of the capacity task.
//   - message.go answers a framework's messages.
package executor
