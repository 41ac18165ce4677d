#!/usr/bin/env bash
# Builds the last commit from a fresh clone, and uses the binary and the chart after the clone is gone.
set -euo pipefail

name=oxide-cloud-controller-manager
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
clone=$scratch/clone
shipped=$scratch/shipped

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
  step "The binary and the chart work without the clone"
  expect 0 "^$name v$version\+$commit " "./$name" --version
  expect 1 '^FAIL +credentials .*absent or empty' check "./$name"
  expect 0 "image: \"?localhost/$name:$version" helm template ccm "$name-$version.tgz" --namespace kube-system
}

"$repository/hack/tools.sh" helm
export PATH=$repository/.tools/bin:$PATH
# A calling make must not pass its variables on.
unset VERSION CARGO_TARGET_DIR MAKEFLAGS

step "A fresh clone builds"
git clone --quiet "file://$repository" "$clone"
cd "$clone"
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
commit=$(git rev-parse --short=12 HEAD)
test_dependencies
reuse_compiled_crates
make build chart
[[ -z $(git status --porcelain) ]] || fail "building changed the clone: $(git status --porcelain)"
mkdir "$shipped"
cp "bin/$name" "dist/$name-$version.tgz" "$shipped"
test_relinking

cd "$shipped"
rm -rf "$clone"
test_shipped
step "Passed"
