// Package provider is "hotbay provider", which puts a host's devices into Mesos'
// own offers.
//
// What to offer is a pure function of the registry's report, the config, the
// dynamic reservations and what tasks have: see total.go. One loop, in
// session.go, sends that when it has changed, and tells the host's executors
// which devices are Mesos' to give.
//
// The stream to the agent is held by a second process, the relay. A provider
// that vanishes takes executors with it, and the relay is there to withdraw the
// resources gracefully when this process cannot.
package provider
