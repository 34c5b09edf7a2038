# Replaces a worker's Machine on the conditions of conditions.toml. Apply it in the management cluster.
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: nodeready
spec:
  clusterName: my-cluster
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: my-workers
  checks:
    # Without this, it also deletes each Machine that has no Node after 10 min.
    nodeStartupTimeoutSeconds: 0
    unhealthyNodeConditions:
      - {type: NodeNeedsReplacement, status: "True", timeoutSeconds: 60}
      # Cluster API cannot reboot, so this leaves an hour to whatever can.
      - {type: NodeNeedsReboot, status: "True", timeoutSeconds: 3600}
      # A dead host writes no condition, so only Kubernetes' own shows it. That looks the same when only the kubelet
      # or the runtime is stopped, so these wait a day. Shorten them if something else restarts those services.
      - {type: Ready, status: Unknown, timeoutSeconds: 86400}
      - {type: Ready, status: "False", timeoutSeconds: 86400}
  remediation:
    # The brake. Without it, Cluster API replaces any number of machines at once.
    # From ten machines on, write 20%. It rounds down, so with four or fewer that forbids every repair.
    triggerIf:
      unhealthyLessThanOrEqualTo: 1
