# Reboots a worker on the condition NodeNeedsReboot of conditions.toml. It needs the Self Node Remediation operator.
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
  # The brake.
  minHealthy: 80%
  remediationTemplate:
    apiVersion: self-node-remediation.medik8s.io/v1alpha1
    kind: SelfNodeRemediationTemplate
    name: self-node-remediation-automatic-strategy-template
    # The operator's own.
    namespace: operators
