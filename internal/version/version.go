// Package version says which release a program is.
package version

import "runtime/debug"

// stamped is set by packaging/dist.sh, through the linker.
var stamped string

// String is a release such as v1.2.0, else Go's name for the commit, else "(devel)".
func String() string {
	if stamped != "" {
		return stamped
	} else if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
