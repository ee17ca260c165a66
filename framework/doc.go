// Package framework is what a Mesos scheduler needs in order to run tasks on
// Hotbay's executor.
//
// Mesos offers cpus and memory. Which devices are free is known to the executor,
// which reports that in the updates of a small, long-lived capacity task. A [Fleet]
// keeps one executor and one capacity task on each agent, follows their reports,
// and puts each [Task] where both the devices and an offer are.
//
// # Rounds
//
// A fleet does no I/O, keeps no queue, and holds no offer beyond a round:
//
//  1. [Fleet.Observe] takes the master's events, and returns the updates of
//     your own tasks. [Judge] says whether one that has ended should run again.
//  2. You call [Fleet.Place] for each waiting task, the most deserving first.
//     It returns the agent, or a [*Wait] that says what is in the way.
//  3. You store whatever must outlive a crash. Nothing has been sent yet.
//  4. [Fleet.Flush] returns the calls to make: launches, acknowledgements,
//     declines, and all that keeps the fleet up to date.
//
// [Fleet.Run] is that loop on Hotbay's own client, and leaves you steps 2 and 3.
// A scheduler with another client can drive a fleet itself, as the example does,
// since events and calls are Mesos' own JSON. Or it can use only [Executor.Info]
// and [Take], and follow reports with package api.
//
// # Restarts
//
// Set [Config.FailoverTimeout], and store the ID in [Fleet.Info] and each task's
// agent. Give those to the next fleet through [Config.ID] and [Fleet.Resume]. It
// learns the rest from Mesos and from the executors, which run on meanwhile.
package framework
