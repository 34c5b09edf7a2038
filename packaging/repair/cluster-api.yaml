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
    unhealthyNodeConditions:
      - {type: NodeNeedsReplacement, status: "True", timeoutSeconds: 60}
      # Cluster API cannot reboot, so this leaves half an hour to whatever can.
      - {type: NodeNeedsReboot, status: "True", timeoutSeconds: 1800}
  remediation:
    # The brake. Without it, Cluster API replaces any number of machines at once.
    triggerIf:
      unhealthyLessThanOrEqualTo: 20%
