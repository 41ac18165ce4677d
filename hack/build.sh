#!/usr/bin/env bash
# Builds the Rust core and links it into the Go shim.
# Usage: hack/build.sh dev|release OUTPUT
set -euo pipefail

profile=$1
output=$(realpath -m "$2")
cd "$(dirname "$0")/.."

version=${VERSION:-$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)}
commit=$(git describe --always --dirty --abbrev=12 --exclude='*' 2>/dev/null || true)

# The shim's link flags name target/, so CARGO_TARGET_DIR must not apply.
case $profile in
release)
  # Built alone, so that the simulator's dependencies add no features to it. With an rlib beside it, there would be no LTO.
  cargo rustc --locked --target-dir target --release --package oxide-ccm-core --lib --crate-type staticlib
  # gRPC's tracing calls methods by name, which stops the linker from dropping a third of the binary.
  archive=target/release/liboxide_ccm.a tags=release,grpcnotrace
  # Inlining outside the standard library adds 3.5 MiB of resident code, most of which never runs.
  inlining=(-gcflags=all=-l -gcflags=std=)
  ;;
dev)
  cargo build --locked --target-dir target --workspace
  archive=target/debug/liboxide_ccm.a tags=
  inlining=()
  ;;
*)
  echo "usage: $0 dev|release OUTPUT" >&2
  exit 2
  ;;
esac

# Go's cache sees neither the archive nor a header outside the package. A header inside the
# package makes it compile again, and a changed linker flag makes it link again.
echo "/* $(cksum <include/oxide_ccm.h) */" >go-shim/internal/ffi/stamp.h
flags="-s -w -X main.archive=$(cksum <"$archive" | tr ' ' -)"
flags+=" -X oxide-ccm/go-shim/internal/core.Version=v${version#v}${commit:++$commit}"
# The framework's feature gates go by this version, so it is that of the libraries and not ours.
libraries=$(go list -C go-shim -m -f '{{.Version}}' k8s.io/component-base)
flags+=" -X k8s.io/component-base/version.gitVersion=v1.${libraries#v0.}"
CGO_ENABLED=1 go build -C go-shim -tags "$tags" "${inlining[@]}" -ldflags "$flags -extldflags=-Wl,--gc-sections" -o "$output" .
