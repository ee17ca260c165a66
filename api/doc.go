// Package api defines the JSON documents that Hotbay exchanges with a
// framework and with plug-ins, and the pure functions that work on them.
//
// # Running a task
//
// A framework puts a [Spec] in TaskInfo.data:
//
//	{"version":1, "command":["./train"], "devices":[{"class":"gpu", "where":["memory>=40GiB"]}]}
//
// Each [Request] selects devices by [Constraint], and [Match] picks the best of
// those that are free. The executor answers with ordinary status updates, whose
// [CauseLabel] tells a program why the task ended.
//
// # Following a host
//
// One task per agent is the capacity task ([CapacitySpec]). Each of its updates
// carries a [Report] in TaskStatus.data: first the whole state, then
// differences, which [Report.Apply] folds back together. When that fails, the
// framework sends [ResyncMessage] and gets the whole state again.
//
// A [Reservation] keeps a node or devices for its owners. [Admit] and [DevicesFor]
// say what that leaves for a task. A best-effort task may be a [Borrower] of it,
// until an owner sends a [Demand] and the host starts a [Reclaim].
//
// # Plug-ins
//
// A plug-in reads an [Inventory], and prints it as it should be. Its prepare step
// gets a [Use], and may print a [Preparation].
//
// # Compatibility
//
// A spec with an unknown field is refused, so that an old executor never ignores
// a constraint. A report may gain fields and states, which readers ignore.
package api

// Version is the version of every format in this package.
const Version = 1
