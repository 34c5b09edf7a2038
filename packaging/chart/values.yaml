image:
  # A published chart has its own registry here. Copy the image to the registry that your workloads use,
  # and the canary tests the pulls from that one.
  repository: ""
  # The default is the chart's appVersion. A digest wins over it.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# nodeready's config, with the keys of config.toml. A change restarts the daemons.
config:
  publish:
    node-condition: true

# These three choose the nodes, for the daemon and the canary alike.
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - operator: Exists

# It keeps the daemon on a node that evicts pods.
priorityClassName: system-node-critical
# With no limit on memory, the daemon is not the first that the kernel ends.
resources:
  requests: {cpu: 10m, memory: 32Mi}
podLabels: {}
podAnnotations: {}
updateStrategy:
  type: RollingUpdate
  rollingUpdate: {maxUnavailable: 10%}

canary:
  enabled: true
  # Where nodes reach no registry, set IfNotPresent.
  pullPolicy: Always
  podLabels: {}
  podAnnotations: {}

# It taints broken nodes, and lifts start-up taints. It is the only part that is granted any right.
controller:
  enabled: false
  # How long a fault must last.
  after: 1m
  # The brake: the lower of these two, where the share is at least one node.
  maxNodes: 50
  maxPercent: 20
  # One leads. Another takes over when its node breaks.
  replicas: 2
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  nodeSelector:
    kubernetes.io/os: linux
  # Besides those for the taints that it lifts.
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists}
    - {key: CriticalAddonsOnly, operator: Exists}

# The canary's. It has no rights, and the daemon gets no token.
serviceAccount:
  create: true
  name: ""

# These two need the Prometheus Operator, and cover the controller too. The first also opens port 9440 of each node,
# unless config sets http.listen, and port 9441 of the controller's nodes.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap, for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
