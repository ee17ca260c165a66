// Package scheduler speaks the v1 scheduler HTTP API of Apache Mesos, in JSON.
//
// A [Client] finds the leading master, among several or through ZooKeeper, and
// opens a [Subscription] with it: a stream of events, and a way to make calls.
// It first learns the master's version, and leaves out what that would refuse.
// It does not retry: when to subscribe again is its user's decision.
package scheduler
