// Package fakemaster stands in for a Mesos master and its agents, so that a
// scheduler can be tested without Mesos.
//
// [Start] a master, give it agents with [Master.AddAgent], and point the scheduler at
// [Master.Address]. Cause faults with [Master.Disconnect], [Master.Partition] and
// [Master.RestartAgent]. In the end, [Master.Refusals] should be empty.
//
// It serves the real scheduler API on loopback. It offers resources by role,
// with filters; refuses the launches that a real master refuses; keeps each update
// until it is acknowledged, and repeats it after a reconnection; and reconciles,
// fails frameworks over and loses agents. Each executor is a real process under an
// agent like that of package fakeagent.
//
// Each agent takes a resource provider, with the hazards of the real one: where
// Mesos would crash, [Master.Close] returns an error.
//
// It takes frameworks in turn and not by their shares, and knows no quota, volume
// or ACL. Only a provider's resources can be reserved dynamically. It runs only
// custom executors, as the current user, and fetches nothing.
package fakemaster
