#!/usr/bin/env bash
# Usage: hack/tools.sh NAME...
#
# Links each named tool as .tools/bin/NAME, taking the first of:
#   1. the program in its environment variable (kube-apiserver: KUBE_APISERVER)
#   2. a pinned copy that an earlier run put in .tools/
#   3. one on PATH that runs and is recent enough
#   4. conda-forge's package, if micromamba, mamba or conda is installed
#   5. the project's official release
set -euo pipefail

readonly kubernetes=1.34.3 etcd=3.4.16 helm=4.2.0 golangci_lint=2.12.2 shellcheck=0.11.0
tools=$(cd "$(dirname "$0")/.." && pwd)/.tools

die() {
  echo "hack/tools.sh: $*" >&2
  exit 1
}

# Sets a tool's conda package, its oldest usable version, and the arguments that print its version.
describe() {
  version_args=(--version)
  case $1 in
    etcd) package=etcd=$etcd oldest=$etcd ;;
    kube-apiserver | kube-controller-manager | kube-scheduler) package=kubernetes-server=$kubernetes oldest=1.33 ;;
    kube-proxy | kubelet) package=kubernetes-node=$kubernetes oldest=1.33 ;;
    kubectl) package=kubernetes-client=$kubernetes oldest=1.33 version_args=(version --client) ;;
    helm) package=kubernetes-helm=$helm oldest=4.0 version_args=(version --short) ;;
    golangci-lint) package=golangci-lint=$golangci_lint oldest=2.12 ;;
    shellcheck) package=shellcheck=$shellcheck oldest=0.9 ;;
    *) die "unknown tool '$1'; known: etcd kube-apiserver kube-controller-manager kube-scheduler" \
      "kube-proxy kubelet kubectl helm golangci-lint shellcheck" ;;
  esac
}

usable() {
  local output
  # The Google Cloud SDK's kubectl is a dispatcher that asks a cluster which kubectl to run.
  [[ $(readlink -f "$1") != *google-cloud-sdk* ]] || return 1
  output=$("$1" "${version_args[@]}" 2>/dev/null </dev/null) || return 1
  [[ $output =~ [0-9]+\.[0-9]+\.[0-9]+ ]] || return 1
  printf '%s\n' "$oldest" "${BASH_REMATCH[0]}" | sort --version-sort --check=quiet
}

link() {
  local target=$2
  [[ $target == /* ]] || target=$PWD/$target
  [[ $tools/bin/$1 -ef $target ]] || ln -sfn "$target" "$tools/bin/$1"
}

# Links a tool that is already on this machine, or fails.
link_existing() {
  local name=$1 variable candidate
  variable=$(tr 'a-z-' 'A-Z_' <<<"$name")
  if [[ -n ${!variable:-} ]]; then
    candidate=$(type -P "${!variable}") || die "$variable is '${!variable}', which is not an executable"
    link "$name" "$candidate"
    return
  fi
  for candidate in "$tools"/{conda/bin,releases}/"$name"; do
    if [[ -x $candidate ]]; then
      link "$name" "$candidate"
      return
    fi
  done
  while read -r candidate; do
    if [[ ! ${candidate%/*} -ef $tools/bin ]] && usable "$candidate"; then
      link "$name" "$candidate"
      return
    fi
  done < <(type -aP "$name")
  return 1
}

# Not tested: this route was written on a machine that could not reach these sites.
download_release() {
  local name=$1 cpu arch url
  cpu=$(uname -m)
  arch=${cpu/x86_64/amd64} arch=${arch/aarch64/arm64}
  case $name in
    kube*) url=https://dl.k8s.io/release/v$kubernetes/bin/linux/$arch/$name ;;
    etcd) url=https://github.com/etcd-io/etcd/releases/download/v$etcd/etcd-v$etcd-linux-$arch.tar.gz ;;
    helm) url=https://get.helm.sh/helm-v$helm-linux-$arch.tar.gz ;;
    golangci-lint) url=https://github.com/golangci/$name/releases/download/v$golangci_lint/$name-$golangci_lint-linux-$arch.tar.gz ;;
    shellcheck) url=https://github.com/koalaman/$name/releases/download/v$shellcheck/$name-v$shellcheck.linux.$cpu.tar.gz ;;
  esac
  mkdir -p "$tools/releases"
  curl -fsSL "$url" | if [[ $url == *.tar.gz ]]; then tar -xzO --wildcards "*/$name"; else cat; fi >"$tools/releases/$name.part"
  chmod +x "$tools/releases/$name.part"
  mv "$tools/releases/$name.part" "$tools/releases/$name"
}

(($#)) || die "name at least one tool, such as: hack/tools.sh etcd kube-apiserver"
mkdir -p "$tools/bin"

missing=() packages=()
for name in "$@"; do
  describe "$name"
  link_existing "$name" || missing+=("$name") packages+=("$package")
done
((${#missing[@]})) || exit 0

echo "Installing ${missing[*]} into $tools" >&2
if conda=$(type -P micromamba || type -P mamba || type -P conda); then
  [[ -d $tools/conda/conda-meta ]] && action=install || action=create
  "$conda" "$action" --quiet --yes --prefix "$tools/conda" --override-channels --channel conda-forge "${packages[@]}" >&2
else
  for name in "${missing[@]}"; do download_release "$name"; done
fi
for name in "${missing[@]}"; do
  describe "$name"
  link_existing "$name" || die "$name is still missing after installing it"
done
