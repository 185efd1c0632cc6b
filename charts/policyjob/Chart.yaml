apiVersion: v2
name: policyjob
description: An operator that learns treatment policies from experiments and scores rows with them
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
