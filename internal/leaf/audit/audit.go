// Package audit lets tests have a shortcut checked against the long way round.
package audit

// Enabled is set before any other work, and only by tests. A shortcut that is found
// wrong panics.
var Enabled bool
