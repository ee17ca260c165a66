// Package executor is Hotbay's Mesos executor: one long-lived process that runs
// many tasks, gives each its own devices, and reports the host's capacity.
//
// One loop, in executor.go, owns the set of tasks. It turns the agent's events
// into new tasks and requests to stop, and it alone sends terminal updates, so
// each task gets exactly one. Everything that can block happens elsewhere:
//
//   - plan.go decides whether a TaskInfo can be carried out, and how;
//   - launch.go finds the user and claims the devices, for a task or a group;
//   - turn.go keeps those claims in the order of their launches;
//   - task.go is the life of one task, from its folder to the release of its claim;
//   - result.go says what a command's exit means, and stores that;
//   - guard.go keeps the task's cgroup in step with its cards.
//
// Many things can end a task at once: its own exit, a KILL, an unplug, a failed
// health check. Each is an ending, and the first one counts.
package executor
