# For kubernetes-sigs/node-readiness-controller, with node-readiness-conditions.toml on each node that these select.
# That controller has no brake, so a fault that every host has taints every node. nodeready's own controller has one.
# It also taints for Unknown, as when the daemon is stopped, and believes a daemon that has died.
# Apply these with `dryRun: true` first, and read each rule's status.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: nodeready-host
spec:
  conditions:
    - type: NodeHostHealthy
      requiredStatus: "True"
  taint:
    key: readiness.k8s.io/nodeready-host
    effect: NoSchedule
  enforcementMode: continuous
  nodeSelector:
    matchExpressions:
      - key: node-role.kubernetes.io/control-plane
        operator: DoesNotExist
---
# The network plugin's DaemonSet must tolerate this taint.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: nodeready-network
spec:
  conditions:
    - type: NodeNetworkPassed
      requiredStatus: "True"
  taint:
    key: readiness.k8s.io/nodeready-network
    effect: NoSchedule
  enforcementMode: bootstrap-only
  nodeSelector:
    matchExpressions:
      - key: node-role.kubernetes.io/control-plane
        operator: DoesNotExist
