#!/usr/bin/env bash
# Makes a release of the last commit from a fresh clone, and uses its files after the clone is gone.
set -euo pipefail

name=oxide-cloud-controller-manager
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
clone=$scratch/clone
shipped=$scratch/shipped
image=registry.example.com:5000/team/ccm
docs=https://git.example.com/ccm/docs

step() { echo "==> $*"; }

fail() {
  echo "test-release: $*" >&2
  exit 1
}

# expect STATUS PATTERN COMMAND...
expect() {
  local wanted=$1 pattern=$2 output status=0
  shift 2
  output=$("$@" 2>&1) || status=$?
  [[ $status == "$wanted" ]] || fail "$* exited with $status, not $wanted: $output"
  grep -Eq -- "$pattern" <<<"$output" || fail "$* did not print /$pattern/: $output"
}

# With no credentials and no kubeconfig, check has nothing to call.
check() {
  env -i HOME="$shipped" OXIDE_{HOST,TOKEN,PROJECT}_FILE="$shipped/no-secret" "$1" check
}

test_dependencies() {
  step "The shipped core has no simulator, and leaves signals to Go"
  local tree
  tree=$(cargo tree --locked --package oxide-ccm-core --edges normal --prefix none --format '{p} {f}')
  grep -Eq '^tokio v.*rt-multi-thread' <<<"$tree" || fail "cargo tree does not show tokio's features"
  if grep -E '^tokio v.*\b(signal|process|full)\b|^(oxide-sim|dropshot|signal-hook-registry) v' <<<"$tree"; then
    fail "the core must not ship with those"
  fi
}

# Other people's crates take most of a release build. Ours are compiled from the clone.
reuse_compiled_crates() {
  [[ -d $repository/target/release ]] || return 0
  mkdir target
  cp -a "$repository/target/release" target
  cargo clean --locked --release --package oxide-ccm-core
}

test_relinking() {
  step "A changed archive is linked in"
  sed -i 's/is absent or empty/has been relinked/' rust-core/src/config/credentials.rs
  git diff --quiet && fail "the message that this test edits has moved"
  # The first build of a dirty tree would relink anyway, for its new version stamp.
  git update-index --assume-unchanged rust-core/src/config/credentials.rs include/oxide_ccm.h
  make build
  expect 1 'has been relinked' check "bin/$name"

  step "A changed header is compiled in"
  sed -i 's/^#define OXIDE_CCM_ABI_VERSION .*/#define OXIDE_CCM_ABI_VERSION 9999/' include/oxide_ccm.h
  make build
  expect 1 'the shim 9999' check "bin/$name"
}

test_shipped() {
  step "The checksums cover every file"
  sha256sum --check --strict SHA256SUMS
  diff <(cut -c67- SHA256SUMS | sort) <(find . -type f ! -name SHA256SUMS -printf '%P\n' | sort)

  step "The image's binary works without the clone"
  tar -xf "$name-$version"-linux-*.tar manifest.json
  expect 0 "^$image:$version$" jq -r '.[0].RepoTags[]' manifest.json
  tar -xOf "$name-$version"-linux-*.tar "$(jq -r '.[0].Layers[0]' manifest.json)" | tar -xz --strip-components=2 "usr/bin/$name"
  expect 0 "^$name v$version\+$commit " "./$name" --version
  expect 1 '^FAIL +credentials .*absent or empty' check "./$name"

  step "The chart and the manifest name that image"
  expect 0 "image: \"$image:$version\"" helm template ccm "$name-$version.tgz" --namespace kube-system
  expect 0 "image: \"example.com/ccm:$version\"" helm template ccm "$name-$version.tgz" --set image.repository=example.com/ccm
  expect 0 "runbook_url: $docs/monitoring.md#" helm template ccm "$name-$version.tgz" --set metrics.alerts.enabled=true
  sed "s|localhost/$name|$image|" "$scratch/manifest.yaml" | diff - "$name-$version.yaml"
}

# listed TYPE prints the name and version of the SBOM's components of that package type.
listed() {
  jq -r --arg type "pkg:$1/" '.components[] | select(.purl // "" | startswith($type)) | "\(.name) \(.version)"' "$sbom" | sort
}

test_sbom() {
  step "The SBOM is valid, and lists what the binary links"
  sbom=$shipped/$name-$version.cdx.json
  go run -C "$repository/test" ./sbom "$sbom"
  jq '.components[0].licenses = [{license: {id: "Unheard-Of"}}]' "$sbom" >"$scratch/invalid.json"
  expect 1 '/components/0/licenses' go run -C "$repository/test" ./sbom "$scratch/invalid.json"
  expect 0 "^$(sha256sum <"$name" | cut -d' ' -f1)$" jq -r '.metadata.component.hashes[0].content' "$sbom"

  diff <(listed golang | grep -v '^stdlib ') <(go version -m "$name" | awk '$1 == "dep" { print $2, $3 }' | sort)
  # Rust leaves a crate's directory in the binary wherever the crate can panic.
  local compiled unlisted
  compiled=$(grep -aoP '/registry/src/[^/]+/\K[\w.+-]+(?=/src/)' "$name" | sort -u)
  grep -q '^tokio-1' <<<"$compiled" || fail "found no crate's path in the binary"
  unlisted=$(comm -23 - <(listed cargo | tr ' ' - | sort) <<<"$compiled")
  [[ -z $unlisted ]] || fail "the SBOM lacks $unlisted"
  if listed cargo | grep -E '^(oxide-sim|insta|cc|serde_derive) '; then
    fail "the SBOM lists those, which only build or test the core"
  fi
  expect 0 '^MPL-2.0$' jq -r '.components[] | select(.name == "oxide") | .licenses[0].expression' "$sbom"
  expect 0 ' AND BSD-2-Clause$' jq -r '.components[] | select(.name == "tikv-jemalloc-sys") | .licenses[0].expression' "$sbom"
}

"$repository/hack/tools.sh" helm syft jq
export PATH=$repository/.tools/bin:$PATH
# A calling make must not pass its variables on.
unset VERSION IMAGE CARGO_TARGET_DIR MAKEFLAGS

step "A fresh clone makes a release"
git clone --quiet "file://$repository" "$clone"
cd "$clone"
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
commit=$(git rev-parse --short=12 HEAD)
test_dependencies
reuse_compiled_crates
make chart release IMAGE="$image:$version" DOCS_URL="$docs"
[[ -z $(git status --porcelain) ]] || fail "building changed the clone: $(git status --porcelain)"
cp -r dist/release "$shipped"
cp "deploy/$name.yaml" "$scratch/manifest.yaml"
test_relinking

cd "$shipped"
rm -rf "$clone"
test_shipped
test_sbom
step "Passed"
