package api

import (
	"fmt"
	"slices"
	"strings"
)

// transports are prefixes with which Podman takes a name for a path on the host.
var transports = []string{
	"atomic", "containers-storage", "dir", "docker-archive", "docker-daemon", "oci", "oci-archive", "ostree", "sif", "tarball",
}

// CheckImage returns an error unless name has the form
// [HOST[:PORT]/]PATH[:TAG][@DIGEST], which no runtime takes for a flag or a file.
func CheckImage(name string) error {
	// distribution/reference is not used, because it compiles its patterns as a program
	// starts. That would add 2 ms to the start of every task's shim.
	const lower, longest = "abcdefghijklmnopqrstuvwxyz0123456789", 512
	const letters = lower + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	// is reports whether s starts with one of first, and has only those and others.
	is := func(s, first, others string) bool {
		return s != "" && strings.Contains(first, s[:1]) && strings.Trim(s, first+others) == ""
	}
	if prefix, _, found := strings.Cut(name, ":"); found && slices.Contains(transports, prefix) {
		return fmt.Errorf("%.80q starts with a transport, and only a name such as lab/train:v3 will do", name)
	}
	rest, digest, hasDigest := strings.Cut(name, "@")
	algorithm, sum, _ := strings.Cut(digest, ":")
	good := len(name) <= longest && (!hasDigest || is(algorithm, lower, "") && is(sum, lower, ""))

	parts := strings.Split(rest, "/")
	for i, part := range parts {
		part, suffix, hasSuffix := strings.Cut(part, ":")
		switch {
		case i == len(parts)-1:
			good = good && is(part, lower, "._-") && (!hasSuffix || is(suffix, letters+"_", ".-"))
		case i == 0:
			good = good && is(part, letters, "._-") && (!hasSuffix || is(suffix, "0123456789", ""))
		default:
			good = good && is(part, lower, "._-") && !hasSuffix
		}
	}
	if !good {
		return fmt.Errorf("%.80q is not a name such as lab/train:v3 or registry.example:5000/train", name)
	}
	return nil
}
