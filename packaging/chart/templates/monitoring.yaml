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
  {{- .Files.Get "files/alerts.yml" | nindent 2 }}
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
