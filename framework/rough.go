package framework

import "math"

// Most nodes of a busy cluster have too few free devices for a task. A count tells that, and
// the costly match that says why is made only for the few nodes whose reason could matter.

// devicesShort is how many more devices the task wants than are free, of whatever class.
func (n *node) devicesShort(r request) int {
	wanted := 0
	for i := range r.Spec.Devices {
		wanted += r.Spec.Devices[i].Size()
	}
	return max(wanted-n.view().free, 0)
}

// isPlainlyFull is false where reservations or borrowers could give the task more than is free.
func (n *node) isPlainlyFull(r request) bool {
	return len(n.report.Reservations) == 0 && len(n.report.Borrowers) == 0 && n.devicesShort(r) > 0
}

// roughObstacle is the node's obstacle, or a rough one that is no farther.
func (n *node) roughObstacle(r request) obstacle {
	if n.isPlainlyFull(r) {
		return obstacle{node: n, distance: noDevice, nearness: math.MaxInt, rough: true}
	}
	return n.obstacle(r)
}

// refine makes a rough obstacle exact.
func (o *obstacle) refine(r request) {
	if o.rough {
		*o = o.node.obstacle(r)
	}
}

// nearestOf returns the first of the nearest, which is exact. There must be one.
func nearestOf(obstacles []obstacle, r request) obstacle {
	nearest := &obstacles[0]
	nearest.refine(r)
	for i := range obstacles {
		o := &obstacles[i]
		if nearer(*o, *nearest) < 0 {
			o.refine(r)
		}
		if nearer(*o, *nearest) < 0 {
			nearest = o
		}
	}
	return *nearest
}
