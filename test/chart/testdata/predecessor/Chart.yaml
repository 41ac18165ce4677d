apiVersion: v2
name: oxide-cloud-controller-manager
description: A stand-in with the names, selector, variables and access of a release of Oxide's chart
version: 0.7.0
appVersion: 0.7.0
