#!/usr/bin/env bash
# Builds an archive and a .deb for each architecture, a client for each other
# system, and their checksums.
#
#   VERSION  the release, such as v1.2.0 (default: from the latest tag)
#   ARCHES   Go's names for the architectures (default: amd64 arm64)
#   CLIENTS  the other systems (default: darwin/amd64 darwin/arm64 windows/amd64)
#   DIST     the folder to write to (default: dist)
set -euo pipefail
umask 022

nfpm_version=2.48.0

root=$(cd "$(dirname "$0")/.." && pwd)
dist=$(realpath -m "${DIST:-$root/dist}")
cd "$root"

if [ -z "${VERSION:-}" ]; then
	VERSION=$(git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null) ||
		VERSION=v0.0.0-$(git rev-list --count HEAD 2>/dev/null)-g$(git describe --always --dirty --exclude '*' 2>/dev/null) ||
		VERSION=v0.0.0
fi
release=${VERSION#v}
if ! [[ $release =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]]; then
	echo "VERSION is '$VERSION', and must be like v1.2.0 or v1.2.0-rc1." >&2
	exit 1
fi
# To dpkg, 1.2.0~rc1 comes before 1.2.0, and 1.2.0+3.gabc, three commits on, after it.
DEB_VERSION=$(sed -E 's/-([0-9]+-g[0-9a-f]+)/+\1/; s/^([0-9.]+)-dirty$/\1+dirty/; s/^([0-9.]+)-/\1~/; s/-/./g' <<<"$release")
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export DEB_VERSION SOURCE_DATE_EPOCH CGO_ENABLED=0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$dist" "$work/out" "$work/completions"

nfpm=$(command -v nfpm) || {
	GOBIN=$work/tools go install "github.com/goreleaser/nfpm/v2/cmd/nfpm@v$nfpm_version"
	nfpm=$work/tools/nfpm
}

build() {
	GOOS=${3:-linux} GOARCH=$1 go build -trimpath -o "$2/" \
		-ldflags "-s -w -X github.com/hotbay/hotbay/internal/version.stamped=v$release" "./cmd/${4:-...}"
}

native=$(go env GOHOSTARCH)
build "$native" "$work/$native"
for shell in bash zsh fish; do
	"$work/$native/hotbay" completion "$shell" >"$work/completions/$shell"
done

for arch in ${ARCHES:-amd64 arm64}; do
	stage=$work/$arch
	[ -d "$stage" ] || build "$arch" "$stage"
	cp -R LICENSE README.md CONTRIBUTING.md docs examples packaging/config.yaml packaging/deb "$work/completions" "$stage"
	chmod -R u=rwX,go=rX "$stage"
	# The executor is at the top, where a framework looks for it. There is no
	# entry for ".", which would change the mode of the sandbox.
	tar -C "$stage" --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -cf - \
		hotbay hotbay-executor LICENSE config.yaml | gzip -n >"$work/out/hotbay_${release}_linux_$arch.tar.gz"
	(cd "$stage" && DEB_ARCH=$arch "$nfpm" package --config deb/nfpm.yaml --packager deb --target "$work/out/hotbay_${release}_$arch.deb" >/dev/null)
done

for client in ${CLIENTS-darwin/amd64 darwin/arm64 windows/amd64}; do
	stage=$work/${client/\//_}
	build "${client#*/}" "$stage" "${client%/*}" hotbay
	cp LICENSE "$stage"
	chmod -R u=rwX,go=rX "$stage"
	(cd "$stage" && tar --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -cf - hotbay* LICENSE) |
		gzip -n >"$work/out/hotbay_${release}_${stage##*/}.tar.gz"
done

(cd "$work/out" && sha256sum hotbay_* >"$work/sums" && mv "$work/sums" "hotbay_$release.sha256")
for file in "$work"/out/*; do
	mv "$file" "$dist/"
	echo "$dist/${file##*/}"
done
