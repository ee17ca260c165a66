// Package devicemgr knows which devices a host has and who holds each.
//
// A [Registry] runs a [Chain]: one [Source] for each class of device, and then
// each [Plugin] in turn. Events are only hints: each makes the registry look
// again, so a lost event heals. A source or plug-in that fails or hangs keeps
// its last result, with every unclaimed device in it withheld.
//
// Each runs by itself, and the registry keeps a plug-in's result as a difference
// from what it was given. When a card comes or goes, the registry applies those
// differences to the new state at once, and then asks the plug-ins again.
//
// The registries on a host share a ledger in their run folder, and
// [Registry.Claim] writes to it before it returns. Claims conflict by id, and
// also by device number, because two classes may describe one card and because
// the kernel gives a pulled card's number to the next. When a registry's
// process dies, its claims stand until another registry has made sure that the
// tasks behind them are gone.
//
// A source gives each card an id, which the registry extends only if another card
// comes to the same: see [Device]. Cordons and reservations are in the state folder.
// While that is stalled nothing is granted, and no holder of a claim waits for it.
//
// The registry enforces nothing. The holder of a [Claim] does: it calls
// [Claim.Prepare], passes [Claim.Sync] a function that applies its grants, and
// calls [Claim.Release] when the task is gone.
package devicemgr
