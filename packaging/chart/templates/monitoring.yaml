{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "nodeready.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodeready.labels" (list . "nodeready") | nindent 4 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "nodeready.selector" (list . "nodeready") | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.podMonitor.interval }}
      honorLabels: true
      # A node's series then outlast its pod.
      relabelings:
        - {action: replace, targetLabel: job, replacement: nodeready}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        - {action: labeldrop, regex: pod|container}
{{- if .Values.controller.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "nodeready.controllerName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodeready.labels" (list . "nodeready-controller") | nindent 4 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "nodeready.selector" (list . "nodeready-controller") | nindent 6 }}
  podMetricsEndpoints:
    - {port: http, interval: {{ .Values.podMonitor.interval }}}
{{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "nodeready.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodeready.labels" (list . "nodeready") | nindent 4 }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- $files := list "files/alerts.yml" (ternary "files/controller-alerts.yml" "" .Values.controller.enabled) | compact }}
  groups:
    {{- range $files }}
    {{- ($.Files.Get . | fromYaml).groups | toYaml | nindent 4 }}
    {{- end }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nodeready.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodeready.labels" (list . "nodeready") | nindent 4 }}
    {{- with .Values.dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  nodeready.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
