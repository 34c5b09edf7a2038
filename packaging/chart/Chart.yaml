apiVersion: v2
name: nodeready
description: Says whether each node can run pods, and if not, what broke first and how to fix it
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.26.0-0"
keywords: [node, readiness, kubelet, node-problem-detector]
