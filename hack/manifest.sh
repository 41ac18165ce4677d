#!/usr/bin/env bash
# Prints the plain manifest: the chart, rendered for kube-system with its
# default values. Arguments go to `helm template`, and CHART names a packaged chart.
set -euo pipefail

name=oxide-cloud-controller-manager

echo "# Generated from charts/$name by hack/manifest.sh. Do not edit."
# It is rendered for the oldest Kubernetes that we support, which later ones accept too.
# Comments that name template files, and blank lines, vary with helm's version.
helm template "$name" "${CHART:-$(dirname "$0")/../charts/$name}" \
  --namespace kube-system \
  --kube-version 1.30.0 \
  --api-versions admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy \
  "$@" | sed -e '/^# Source: /d' -e '/^$/d'
