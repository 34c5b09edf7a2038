{{- define "nodeready.controllerName" -}}
nodeready-controller{{ include "nodeready.suffix" . }}
{{- end -}}

{{/* A service account with rights in the whole cluster. It takes top, name, rules and annotations. */}}
{{- define "nodeready.account" -}}
{{- $labels := include "nodeready.labels" (list .top "nodeready-controller") | fromYaml -}}
{{- $namespace := .top.Release.Namespace -}}
{{- $own := dict "name" .name "namespace" $namespace "labels" $labels "annotations" .annotations -}}
{{- $global := dict "name" (printf "%s:%s" $namespace .name) "labels" $labels "annotations" .annotations -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $own }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ toJson $global }}
rules: {{ toJson .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ toJson $global }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $global.name | quote }}}
subjects: [{kind: ServiceAccount, name: {{ .name | quote }}, namespace: {{ $namespace | quote }}}]
{{- end -}}

{{/* It takes top, name and args. The pod tolerates the taints that it lifts, since every node may have one. */}}
{{- define "nodeready.controllerPod" -}}
{{- $values := .top.Values -}}
serviceAccountName: {{ .name | quote }}
imagePullSecrets: {{ toJson $values.imagePullSecrets }}
nodeSelector: {{ toJson $values.controller.nodeSelector }}
tolerations:
  - {key: nodeready/not-ready, operator: Exists}
  - {key: nodeready/startup, operator: Exists}
  - {key: startup-taint.cluster-autoscaler.kubernetes.io/nodeready, operator: Exists}
  {{- range $values.controller.tolerations }}
  - {{ toJson . }}
  {{- end }}
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions: [{key: nodeready/not-ready, operator: DoesNotExist}]
# A broken pod network is one of the faults that it is there for.
hostNetwork: true
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
containers:
  - name: controller
    image: {{ include "nodeready.image" .top | quote }}
    imagePullPolicy: {{ $values.image.pullPolicy }}
    args: {{ toJson .args }}
    env:
      - name: POD_NAME
        valueFrom: {fieldRef: {fieldPath: metadata.name}}
    {{- with .ports }}
    ports: {{ toJson . }}
    {{- end }}
    resources: {{ toJson $values.controller.resources }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}
