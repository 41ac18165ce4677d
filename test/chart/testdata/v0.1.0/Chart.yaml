apiVersion: v2
name: oxide-cloud-controller-manager
description: The default values of release 0.1.0, which `helm upgrade --reuse-values` keeps
version: 0.1.0
