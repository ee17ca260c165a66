#!/bin/sh
# Builds an image of both programs and a shell, for this machine's architecture.
#
#   IMAGE    its name; the default is localhost/hotbay:latest
#   BUILDER  podman or docker, with any flags; the default is podman
#   BUSYBOX  a static busybox; the default is the one in PATH
#   BIN      a folder with static builds of the programs; by default they are built
set -eu
repository=$(cd "$(dirname "$0")/.." && pwd)
builder=${BUILDER:-podman}

fail() {
	echo "image.sh: $*" >&2
	exit 1
}

command -v "${builder%% *}" >/dev/null || fail "${builder%% *} is not installed; install it, or set BUILDER to podman or docker"
busybox=$(command -v "${BUSYBOX:-busybox}") || fail "no busybox; install busybox-static, or set BUSYBOX"

context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
root=$context/root
umask 022
mkdir -p "$root/bin" "$root/etc" "$root/root" "$root/run" "$root/usr/local/bin"
mkdir -m 1777 "$root/tmp"

if [ -n "${BIN:-}" ]; then
	install "$BIN/hotbay" "$BIN/hotbay-executor" "$root/usr/local/bin"
else
	(cd "$repository" && CGO_ENABLED=0 ${GO:-go} build -trimpath -o "$root/usr/local/bin/" ./cmd/...)
fi
install "$busybox" "$root/bin/busybox"
for program in "$root/bin/busybox" "$root"/usr/local/bin/*; do
	if ldd "$program" 2>/dev/null | grep -q '=>'; then
		fail "${program##*/} is not static, and the image has no libraries"
	fi
done
for applet in $("$busybox" --list); do
	[ "$applet" = busybox ] || ln -s busybox "$root/bin/$applet"
done
printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/false >"$root/etc/passwd"
printf '%s\n' root:x:0: nogroup:x:65534: >"$root/etc/group"
install -D -m 644 "$repository/LICENSE" "$root/usr/share/doc/hotbay/LICENSE"

cp "$repository/Containerfile" "$context"
$builder build --file "$context/Containerfile" --tag "${IMAGE:-localhost/hotbay:latest}" "$context"
