// Package fakeagent stands in for a Mesos agent with one framework and one
// executor, so that both can be tested without Mesos.
//
// Your test plays the scheduler:
//
//  1. [Start] an agent, with the executor's command.
//  2. Call [Agent.Launch]. The first launch starts the executor as Mesos would: in a sandbox
//     and a session of its own, with Mesos' environment. It then speaks the real HTTP API.
//  3. Range over [Agent.Events] for what a scheduler would hear, such as status updates.
//  4. Make trouble with [Agent.Crash] and [Agent.Restart], or by signalling [Agent.Process].
//  5. Check the error of [Agent.Close].
//
// The fake is as strict as Mesos. It refuses the calls that a real agent refuses. It
// serves one resource provider at [Agent.Address], and destroys an executor whose resources
// are not published. Where Mesos would crash, Close returns an error.
//
// It sets up no cgroups, and leaves offers and resources to package fakemaster. It
// passes on an update for a task that has already ended, which a real agent
// would swallow, so that a test can see the mistake.
package fakeagent
