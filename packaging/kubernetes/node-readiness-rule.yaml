# For kubernetes-sigs/node-readiness-controller: keeps a taint on each worker until NodeReadyChecks is first True.
# It does not spare existing workers: applying it taints each one whose condition is not True just then.
# So apply it with `dryRun: true` first, and read the rule's status.
# Every node that it selects needs `publish.node-condition = true`, and critical DaemonSets must tolerate the taint.
# To close the gap before the controller sees a new node, have its kubelet register with the taint.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: nodeready
spec:
  conditions:
    - type: NodeReadyChecks
      requiredStatus: "True"
  taint:
    key: readiness.k8s.io/nodeready
    effect: NoSchedule
  # With `continuous`, the taint returns whenever the condition is not True.
  enforcementMode: bootstrap-only
  nodeSelector:
    matchExpressions:
      - key: node-role.kubernetes.io/control-plane
        operator: DoesNotExist
