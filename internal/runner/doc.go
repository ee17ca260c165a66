// Package runner runs tasks on one host. It knows nothing of Mesos: its caller makes
// a [Task] from a [Spec], passes it to [Runner.Launch], and hears of it as a [Listener].
//
// lifecycle.go is a task's life, from top to bottom. Four steps are fixed: claim the
// devices, confine the command, destroy its cgroup, release the devices. Every other
// feature is behind one of two seams:
//
//   - An [Allocator] gets the devices. [Registry] is the plain one, and packages
//     slurmtask and owners wrap it.
//   - A [Hook] is called at each step. Packages sandbox, image, nvidia, health,
//     owners, remote, power and checks have one each.
//
// Many things can end a task at once: its own exit, a kill, an unplug, a failed health
// check. Each calls [Task.Stop] with a [Result], and the first result counts.
package runner
