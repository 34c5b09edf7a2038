# The worker's kube-proxy and CoreDNS. The API server runs on the host, which knows no pod's address, so all is masqueraded.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: kube-proxy, namespace: kube-system}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: coredns, namespace: kube-system}}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: kube-proxy}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-proxier"}
    subjects: [{kind: ServiceAccount, name: kube-proxy, namespace: kube-system}]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: coredns}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
    subjects: [{kind: ServiceAccount, name: coredns, namespace: kube-system}]
  - apiVersion: v1
    kind: Endpoints
    metadata: {name: kubernetes, namespace: default, labels: {endpointslice.kubernetes.io/skip-mirror: "true"}}
    subsets: [{addresses: [{ip: 10.0.3.100}], ports: [{name: https, port: 6443}]}]
  - apiVersion: discovery.k8s.io/v1
    kind: EndpointSlice
    metadata: {name: kubernetes, namespace: default, labels: {kubernetes.io/service-name: kubernetes}}
    addressType: IPv4
    endpoints: [{addresses: [10.0.3.100], conditions: {ready: true}}]
    ports: [{name: https, port: 6443}]
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: kube-proxy, namespace: kube-system}
    spec:
      selector: {matchLabels: {k8s-app: kube-proxy}}
      template:
        metadata: {labels: {k8s-app: kube-proxy}}
        spec:
          serviceAccountName: kube-proxy
          hostNetwork: true
          priorityClassName: system-node-critical
          terminationGracePeriodSeconds: 1
          tolerations: [{operator: Exists}]
          containers:
            - name: kube-proxy
              image: lab.invalid/kube-proxy:1
              securityContext: {privileged: true}
              env:
                - {name: MODE, value: iptables}
                - {name: KUBERNETES_SERVICE_HOST, value: 10.0.3.100}
                - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
              command: [kube-proxy, --proxy-mode=$(MODE), --cluster-cidr=10.244.0.0/16, --masquerade-all, --conntrack-max-per-core=0]
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: coredns, namespace: kube-system}
    data:
      Corefile: |
        .:53 {
            errors
            kubernetes cluster.local
        }
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: coredns, namespace: kube-system}
    spec:
      selector: {matchLabels: {k8s-app: kube-dns}}
      template:
        metadata: {labels: {k8s-app: kube-dns}}
        spec:
          serviceAccountName: coredns
          priorityClassName: system-cluster-critical
          terminationGracePeriodSeconds: 1
          volumes: [{name: config, configMap: {name: coredns}}]
          containers:
            - name: coredns
              image: lab.invalid/coredns:1
              command: [coredns, -conf, /etc/coredns/Corefile]
              volumeMounts: [{name: config, mountPath: /etc/coredns}]
  - apiVersion: v1
    kind: Service
    metadata: {name: kube-dns, namespace: kube-system, labels: {k8s-app: kube-dns}}
    spec:
      clusterIP: 10.96.0.10
      selector: {k8s-app: kube-dns}
      ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53, protocol: TCP}]
