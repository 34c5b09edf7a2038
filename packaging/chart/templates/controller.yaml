{{- if .Values.controller.enabled }}
{{- $name := include "nodeready.controllerName" . }}
{{- $self := list . "nodeready-controller" }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" (include "nodeready.labels" $self | fromYaml) }}
{{- $rules := list
  (dict "apiGroups" (list "") "resources" (list "nodes") "verbs" (list "list" "watch" "patch"))
  (dict "apiGroups" (list "") "resources" (list "nodes/status") "verbs" (list "patch"))
  (dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create")) }}
{{- $listen := ternary "0.0.0.0" "127.0.0.1" .Values.podMonitor.enabled }}
{{- $ports := ternary (list (dict "name" "http" "containerPort" 9441)) list .Values.podMonitor.enabled }}
{{- $args := list "controller" (printf "--listen=%s:9441" $listen) "--identity=$(POD_NAME)" (printf "--lease=%s/%s" .Release.Namespace $name) }}
{{- with .Values.controller }}
{{- $args = concat $args (list (print "--after=" .after) (print "--max-nodes=" (int .maxNodes)) (print "--max-percent=" (int .maxPercent))) }}
{{- end }}
{{ include "nodeready.account" (dict "top" . "name" $name "rules" $rules "annotations" dict) }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {{ toJson $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $metadata }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name | quote }}], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name | quote }}}
subjects: [{kind: ServiceAccount, name: {{ $name | quote }}, namespace: {{ .Release.Namespace | quote }}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ toJson $metadata }}
spec:
  replicas: {{ .Values.controller.replicas }}
  # The new pod may need the old one's port.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels:
      {{- include "nodeready.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{ toJson $metadata.labels }}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "nodeready.selector" $self | nindent 14 }}
      {{- include "nodeready.controllerPod" (dict "top" . "name" $name "args" $args "ports" $ports) | nindent 6 }}
{{- end }}
