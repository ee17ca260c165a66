// Package framework is what a Mesos scheduler needs in order to run tasks on
// Hotbay's executor.
//
// A [Fleet] keeps one executor and one capacity task on each agent, follows
// their reports, and puts tasks where both the devices and an offer are. It does
// no I/O, and works in rounds:
//
//  1. [Fleet.Observe] takes the master's events, and returns the updates of
//     your own tasks. [Judge] says whether one that has ended should run again.
//  2. You call [Fleet.Place] for each waiting task, the most deserving first.
//     The fleet keeps no queue, and holds no offer beyond the round.
//  3. You store whatever must outlive a crash. Nothing has been sent yet.
//  4. [Fleet.Flush] returns the calls to make: launches, acknowledgements,
//     declines, and all that keeps the fleet up to date.
//
// [Fleet.Run] is that loop on Hotbay's own client, and leaves you steps 2 and 3.
//
// A scheduler with another client can drive a fleet itself, since events and
// calls are Mesos' own JSON. Or it can use only [Executor.Info] and [Take], and
// follow reports with package api.
package framework
