#!/usr/bin/env bash
# Prints the plain manifest: the chart, rendered for kube-system with its
# default values. Arguments go to `helm template`.
set -euo pipefail

name=oxide-cloud-controller-manager

echo "# Generated from charts/$name by hack/manifest.sh. Do not edit."
# Comments that name template files, and blank lines, vary with helm's version.
helm template "$name" "$(dirname "$0")/../charts/$name" \
  --namespace kube-system \
  --kube-version 1.31.0 \
  --api-versions admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy \
  "$@" | sed -e '/^# Source: /d' -e '/^$/d'
