// Package scheduler speaks the v1 scheduler HTTP API of Apache Mesos, in JSON.
//
// A [Client] finds the leading master, among several or through ZooKeeper, and
// opens a [Subscription] with it: a stream of events, and a way to make calls.
// It first learns the master's version, and leaves out what that would refuse.
//
// A scheduler reads events with [Subscription.Next]. It answers each offer with an
// [Accept] or a [Decline], and each update that has a UUID with an [Acknowledge].
// The client does not retry: after an error, subscribe again with the framework's id.
// Package framework does all that for Hotbay's tasks.
package scheduler
