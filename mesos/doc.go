// Package mesos has the messages of Apache Mesos' v1 HTTP APIs, its resource
// arithmetic, and a client for the executor API, in JSON. Packages scheduler
// and provider have the clients for the other two.
//
// An agent starts an executor with settings in its environment, which
// [ParseEnvironment] reads. A [Client] made from them subscribes to a [Stream]
// of events and posts calls, over TCP, TLS or a domain socket. It does not
// retry: when to do so is its user's decision.
//
// The types follow Mesos' own messages and have the fields that Hotbay reads or
// writes. Unknown fields and event types are ignored, since agents from Mesos
// 1.3 onwards are in use.
package mesos

// ID is a FrameworkID, AgentID, OfferID, ExecutorID, TaskID or the like.
type ID struct {
	Value string `json:"value"`
}
