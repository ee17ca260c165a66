// Package api defines the JSON documents that Hotbay exchanges with a
// framework, and the pure functions that work on them.
//
// A framework puts a [Spec] in TaskInfo.data. The executor answers with
// ordinary status updates, whose [CauseLabel] tells a program why a task ended.
//
// One task per agent is the capacity task ([CapacitySpec]). Each of its updates
// carries a [Report] in TaskStatus.data: first the whole state, then
// differences, which [Report.Apply] folds back together. When that fails, the
// framework sends [ResyncMessage] and gets the whole state again.
//
// A [Request] in a spec selects devices by [Constraint], and [Match] picks the
// best of those that are free. Plug-ins describe devices in an [Inventory].
//
// The two directions differ in strictness on purpose. A spec with an unknown
// field is refused, so that an old executor never ignores a constraint. A
// report may gain fields and states, which readers ignore.
package api

// Version is the version of every format in this package.
const Version = 1
