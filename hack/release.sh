#!/usr/bin/env bash
# Writes a release's files: the image, a chart and a manifest that name it, the SBOM and their checksums.
# Usage: VERSION=1.2.3 hack/release.sh BINARY NAME:VERSION DIRECTORY
# DOCS_URL, where this version's docs directory is served, becomes the base of the alerts' links.
set -euo pipefail

name=oxide-cloud-controller-manager
hack=$(dirname "$0")

die() {
  echo "release.sh: $*" >&2
  exit 1
}

[[ $# -eq 3 && -n ${VERSION:-} ]] || die "usage: VERSION=1.2.3 release.sh BINARY NAME:VERSION DIRECTORY"
binary=$1 image=$2 output=$3
[[ $image == *":$VERSION" ]] || die "the chart pulls the tag $VERSION, so IMAGE must end in :$VERSION; it is $image"
docs=${DOCS_URL:-}
url='^https?://[^][:space:]{}"\|&]+$'
[[ -z $docs || $docs =~ $url ]] || die "DOCS_URL must be the http(s) URL of a directory; it is $docs"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/release"
stem=$work/release/$name-$VERSION

"$hack/image.sh" "$binary" "$image" "$stem-linux-$(go env GOARCH).tar"

cp -r "$hack/../charts/$name" "$work/chart"
grep -rlZF "name: localhost/$name" "$work/chart" | xargs -0 sed -i "s|name: localhost/$name|name: ${image%:*}|"
sed -i "s|docsURL: \"\"|docsURL: \"$docs\"|" "$work/chart"/{values,files/defaults}.yaml
helm package "$work/chart" --destination "$work/release" --version "$VERSION" --app-version "$VERSION" >/dev/null
CHART=$stem.tgz "$hack/manifest.sh" >"$stem.yaml"

"$hack/sbom.sh" "$binary" "$VERSION" >"$stem.cdx.json"

(cd "$work/release" && sha256sum -- "$name"-* >SHA256SUMS)

# An earlier version's files would be published with these.
mkdir -p "$output"
rm -f "$output/$name"-*
mv "$work/release"/* "$output"
cat "$output/SHA256SUMS"
