// Package scheduler holds the parts of "hotbay scheduler". A request enters at the top:
//
//	admission   how many connections and requests each caller may have
//	server      the HTTP API: who calls, and what they may ask for
//	queue       the jobs, and the rounds in which a framework.Fleet runs them
//	fairshare   which waiting job goes first
//	results     how a task had ended, read from its agent when its executor is gone
//	store       queue.db, and its repair
//	accounting  what jobs have held, by day
package scheduler
