// Package provider is a client for an agent's resource provider API, through
// which a program adds to the agent's resources while it runs.
//
// A provider calls [Client.Subscribe], takes its id from the first event, and sends
// a [State] whenever its resources change. It answers each [Publish] before a launch,
// and each [Apply]. Mesos calls that API experimental, and it punishes mistakes:
//
//   - Subscribing while the agent still has the last stream crashes the agent.
//     Wait until [Client.Subscribed] says no.
//   - A PUBLISH_RESOURCES that is refused, or whose provider is gone, destroys
//     the executor that was to get a task, with all its other tasks.
//   - Each UPDATE_STATE rescinds every offer that has a provider's resources.
//
// The client does not retry, and keeps no state.
package provider
