// Package mesos has the messages of Apache Mesos' v1 HTTP APIs, its resource
// arithmetic, and a client for the executor API, in JSON. Packages scheduler
// and provider have the clients for the other two.
//
// An agent starts an executor with settings in its environment:
//
//	env, err := mesos.ParseEnvironment(os.Getenv)
//	client := mesos.NewClient(env)                         // TCP, TLS or a domain socket
//	stream, err := client.Subscribe(ctx, mesos.Subscribe{})
//	event, err := stream.Next()                            // SUBSCRIBED, then LAUNCH, KILL, ...
//	err = client.Send(ctx, mesos.Call{Type: mesos.CallUpdate, Update: &update})
//
// The [Client] does not retry. After an error, subscribe again with what the agent
// has not acknowledged. [Add], [Subtract] and [Total] count resources as Mesos does.
//
// The types follow Mesos' own messages and have the fields that Hotbay reads or
// writes. Unknown fields and event types are ignored, since agents from Mesos
// 1.3 onwards are in use.
package mesos

// ID is a FrameworkID, AgentID, OfferID, ExecutorID, TaskID or the like.
type ID struct {
	Value string `json:"value"`
}
