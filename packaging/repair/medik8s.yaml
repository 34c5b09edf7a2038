# Acts on the conditions of conditions.toml.
# The first reboots a worker once, and keeps pods off it until it is healthy. It needs the Self Node Remediation operator.
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata:
  name: nodeready
spec:
  selector:
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
  unhealthyConditions:
    - {type: NodeNeedsReboot, status: "True", duration: 60s}
    - {type: NodeNeedsRestart, status: "True", duration: 60s}
    # medik8s' own defaults, which this list replaces. A dead host writes no condition, so only these show it.
    - {type: Ready, status: "False", duration: 300s}
    - {type: Ready, status: Unknown, duration: 300s}
  # Longer than each `after`. A node that is rebooted for Ready then stays in repair until nodeready has had its say.
  healthyDelay: 15m
  # The brake. It rounds up, so it allows one repair in the smallest cluster.
  maxUnhealthy: 20%
  remediationTemplate:
    apiVersion: self-node-remediation.medik8s.io/v1alpha1
    kind: SelfNodeRemediationTemplate
    name: self-node-remediation-automatic-strategy-template
    # The operator's own.
    namespace: operators
---
# The second deletes a worker's Machine. It needs the Machine Deletion Remediation operator, and a template of this name.
# Where nothing can replace a machine, name the template above instead: that takes the node out of service.
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata:
  name: nodeready-replace
spec:
  selector:
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
  unhealthyConditions:
    - {type: NodeNeedsReplacement, status: "True", duration: 60s}
  # The brake. medik8s advises against maxUnhealthy where nodes are deleted. This allows one repair from three workers on.
  minHealthy: 66%
  remediationTemplate:
    apiVersion: machine-deletion-remediation.medik8s.io/v1alpha1
    kind: MachineDeletionRemediationTemplate
    name: nodeready
    namespace: operators
