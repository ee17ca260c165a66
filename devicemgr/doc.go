// Package devicemgr knows which devices a host has, who holds each, and whose they are.
//
// [Open] returns a [Registry], and [Registry.SetChain] tells it how to find devices.
// [Registry.Snapshot] then returns a report of them all, and a channel that is closed
// at the next change. [Observe] returns a registry that only watches.
//
// # Discovery
//
// A [Chain] has one [Source] for each class of device, as in packages udev and glob,
// and then plug-ins, which may add, change and remove devices: see [Plugin]. Events
// are only hints. Each makes the registry scan again, so a lost event heals. A source
// or plug-in that fails or hangs keeps its last result, with every unclaimed device in
// it withheld.
//
// Hotplug does not wait for plug-ins. The registry keeps each one's output as a
// difference from its input. When a card comes or goes, it applies those differences
// at once, and then runs the plug-ins again.
//
// A source gives each card an id, which the registry extends only if another card
// has the same: see [Device].
//
// # Claims
//
// The registry enforces nothing. The holder of a [Claim] does, in four steps:
//
//  1. [Registry.Claim] picks devices for a task's requests.
//  2. [Claim.Prepare] runs the plug-ins' prepare steps.
//  3. [Claim.Sync] passes the nodes that the task may open to a function that enforces
//     that. Call it again whenever [Claim.Changed] is signalled, as after an unplug.
//  4. [Claim.Release] runs the release steps, once the task is gone.
//
// The registries on a host share a ledger in their run folder, and Claim writes to it
// before it returns. Claims conflict by id, and also by device number, because two
// classes may describe one card and because the kernel gives a pulled card's number
// to the next. When a registry's process dies, its claims stand until another registry
// has made sure that the tasks behind them are gone: see [Options].
//
// # Reservations
//
// [Registry.Reserve] keeps devices, or the whole node, for their owners. Best-effort
// tasks may borrow what is lent. [Registry.Reclaim] takes it back, and each borrower
// that has to go hears of that through [Claim.Evicted].
//
// # Upkeep
//
// A device may have a name ([Label]), and its class a check, a limit on failures and a
// power switch: see [Upkeep].
//
// # Gates
//
// A device is free unless a gate withholds it, and its report says which and why.
// Besides claims and health, the gates are cordons ([Cordon]), upkeep, the caller's own
// filters ([Registry.Withhold]), Slurm's allocations (package slurm) and those of Mesos
// ([Registry.Keep]).
//
// Cordons and reservations are in the state folder. While that is stalled nothing is
// granted, and no holder of a claim waits for it.
package devicemgr
