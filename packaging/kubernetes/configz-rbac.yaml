# Optional. Lets nodeready on a worker read /configz with the kubelet's own credentials, on Kubernetes 1.33 or later.
# Without it nodeready goes by the kubelet's flags and files, which is seldom less.
#
# The cost: RBAC cannot say "its own Node", so every node may then read every kubelet's configuration, with any secret in
# staticPodURLHeader. Do not grant nodes/proxy to older kubelets instead, since that also allows exec in every pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeready-configz
rules:
  - apiGroups: [""]
    resources: [nodes/configz]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeready-configz
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeready-configz}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
