#!/usr/bin/env bash
# Prints a CycloneDX SBOM of a release binary that was built from this checkout.
# Usage: hack/sbom.sh BINARY VERSION
set -euo pipefail

binary=$(realpath "$1") version=$2
cd "$(dirname "$0")/.."

# The binary names its Go modules. Their licences are read from the module cache.
modules=$(
  SYFT_CHECK_FOR_APP_UPDATE=false \
    SYFT_GOLANG_SEARCH_LOCAL_MOD_CACHE_LICENSES=true \
    SYFT_GOLANG_LOCAL_MOD_CACHE_DIR=$(go env GOMODCACHE) \
    syft scan --quiet --output cyclonedx-json@1.6 "file:$binary"
)

# The same package and features as in build.sh, less what only runs in the compiler.
crates=$(cargo tree --locked --package oxide-ccm-core --edges normal,no-proc-macro --prefix none --format '{p}|{l}|')

jq --from-file hack/sbom.jq \
  --arg version "$version" \
  --arg sha256 "$(sha256sum <"$binary" | cut -d' ' -f1)" \
  --arg crates "$crates" \
  --arg rust "$(rustc --version | cut -d' ' -f2)" \
  <<<"$modules"
