#!/usr/bin/env bash
# Packs the controller into a container image, without a container daemon.
#
#   hack/image.sh BINARY NAME:TAG OUTPUT.tar   an archive in `docker save` format
#   hack/image.sh --rootfs BINARY DIRECTORY    only the files, for the Containerfile
#
# Libraries and CA roots are this host's; CA_BUNDLE names other roots. The same
# inputs give the same bytes. Needs Linux with glibc, and GNU tar.
set -euo pipefail
umask 022
export LC_ALL=C

entrypoint=/usr/bin/oxide-cloud-controller-manager
uid=65532
epoch=${SOURCE_DATE_EPOCH:-0}

die() {
  echo "image.sh: $*" >&2
  exit 1
}

ca_bundle() {
  local path
  if [[ -n ${CA_BUNDLE:-} ]]; then
    [[ -s $CA_BUNDLE ]] || die "CA_BUNDLE is missing or empty: $CA_BUNDLE"
    echo "$CA_BUNDLE"
    return
  fi
  for path in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem; do
    if [[ -s $path ]]; then
      echo "$path"
      return
    fi
  done
  die "no CA roots found: install ca-certificates, or set CA_BUNDLE"
}

architecture() {
  # The ELF header's e_machine field.
  case $(od -An -tx1 -j18 -N2 "$1" | tr -d ' ') in
    3e00) echo amd64 ;;
    b700) echo arm64 ;;
    *) die "$1 is not a Linux executable for amd64 or arm64" ;;
  esac
}

# copy_libraries BINARY ROOT
copy_libraries() {
  local binary=$1 root=$2 linked libc directory module name path
  linked=$(ldd "$binary") || die "$binary is not dynamically linked for this host"
  libc=$(awk '$1 == "libc.so.6" { print $3 }' <<<"$linked")
  [[ -n $libc ]] || die "$binary is not linked against glibc"

  # The image has no ld.so.cache, so everything goes beside libc, where the
  # loader looks anyway.
  directory=$(dirname "$libc")

  # Before 2.34, glibc loads these at run time to resolve host names.
  for module in "$directory"/libnss_{files,dns}.so.2; do
    if [[ -e $module ]]; then
      linked+=$'\n'"${module##*/} => $module"$'\n'$(ldd "$module")
    fi
  done

  while read -r name _ path _; do
    if [[ $name == /* ]]; then
      install -D -m 755 "$name" "$root$name" # the loader
    elif [[ $path == /* ]]; then
      install -D -m 755 "$path" "$root$directory/$name"
    elif [[ $path == not ]]; then
      die "$binary needs $name, which is not installed"
    fi
  done <<<"$linked"
}

# write_rootfs BINARY ROOT
write_rootfs() {
  local binary=$1 root=$2 roots
  [[ -f $binary ]] || die "no such file: $binary"
  roots=$(ca_bundle)
  copy_libraries "$binary" "$root"
  install -D -m 755 "$binary" "$root$entrypoint"
  install -D -m 644 "$roots" "$root/etc/ssl/certs/ca-certificates.crt"
  echo "hosts: files dns" >"$root/etc/nsswitch.conf"
  echo "nonroot:x:$uid:$uid::/home/nonroot:/sbin/nologin" >"$root/etc/passwd"
  echo "nonroot:x:$uid:" >"$root/etc/group"
  mkdir -p "$root/home/nonroot"
}

# pack DIRECTORY OUTPUT, leaving out all that differs between two builds.
pack() {
  (cd "$1" && tar --create --format=gnu --sort=name --mtime="@$epoch" \
    --owner=0 --group=0 --numeric-owner --mode=a-s -- *) >"$2"
}

digest() {
  sha256sum <"$1" | cut -d' ' -f1
}

# write_archive BINARY NAME:TAG OUTPUT
write_archive() {
  local binary=$1 reference=$2 output=$3 arch created layer config
  [[ $reference =~ ^[a-z0-9][a-z0-9._:/-]*:[A-Za-z0-9_][A-Za-z0-9._-]{0,127}$ ]] ||
    die "$reference is not NAME:TAG (the name is lower case; a tag has letters, digits, '.', '_' and '-')"

  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  write_rootfs "$binary" "$work/root"
  arch=$(architecture "$binary")
  created=$(date -u -d "@$epoch" +%FT%TZ)

  mkdir "$work/image"
  pack "$work/root" "$work/layer"
  layer=$(digest "$work/layer")
  mv "$work/layer" "$work/image/$layer.tar"

  cat >"$work/config" <<JSON
{
  "architecture": "$arch",
  "os": "linux",
  "created": "$created",
  "config": {"User": "$uid:$uid", "Env": ["PATH=/usr/bin"], "Entrypoint": ["$entrypoint"]},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$layer"]},
  "history": [{"created": "$created", "created_by": "hack/image.sh"}]
}
JSON
  config=$(digest "$work/config")
  mv "$work/config" "$work/image/$config.json"

  cat >"$work/image/manifest.json" <<JSON
[{"Config": "$config.json", "RepoTags": ["$reference"], "Layers": ["$layer.tar"]}]
JSON
  mkdir -p "$(dirname "$output")"
  pack "$work/image" "$output"
}

[[ $# -eq 3 ]] || die "usage: image.sh BINARY NAME:TAG OUTPUT.tar, or image.sh --rootfs BINARY DIRECTORY"
if [[ $1 == --rootfs ]]; then
  write_rootfs "$2" "$3"
else
  write_archive "$@"
fi
