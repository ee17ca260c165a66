// Package devicemgr knows which devices a host has and who holds each.
//
// A [Registry] runs one [Source] for each class of device. A source's events
// are only hints: each makes the registry scan it again, so a lost event heals.
// A source that fails or hangs keeps its last inventory, with every unclaimed
// device in it withheld.
//
// The registries on a host share a ledger in their run folder, and
// [Registry.Claim] writes to it before it returns. Claims conflict by id, and
// also by device number, because two classes may describe one card and because
// the kernel gives a pulled card's number to the next. When a registry's
// process dies, its claims stand until another registry has made sure that the
// tasks behind them are gone.
//
// The registry enforces nothing. The holder of a [Claim] does, by passing
// [Claim.Sync] a function that applies its grants.
package devicemgr
