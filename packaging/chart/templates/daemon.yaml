apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nodeready.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodeready.labels" (list . "nodeready") | nindent 4 }}
data:
  config.json: {{ include "nodeready.config" . | quote }}
  revision: {{ include "nodeready.revision" . | quote }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "nodeready.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodeready.labels" (list . "nodeready") | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "nodeready.selector" (list . "nodeready") | nindent 6 }}
  updateStrategy:
    {{- toYaml .Values.updateStrategy | nindent 4 }}
  # A daemon that refuses its config exits at once, which then stops the rollout.
  minReadySeconds: 10
  template:
    metadata:
      labels:
        {{- include "nodeready.labels" (list . "nodeready") | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      {{- include "nodeready.placement" . | nindent 6 }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      hostPID: true
      hostNetwork: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: nodeready
          image: {{ include "nodeready.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env:
            - name: NODEREADY_CHART_CONFIG
              valueFrom:
                configMapKeyRef: {name: {{ include "nodeready.name" . | quote }}, key: config.json}
            - {name: NODEREADY_CHART_CONFIG_MAP, value: {{ include "nodeready.name" . | quote }}}
            - {name: NODEREADY_CHART_NAMESPACE, value: {{ .Release.Namespace | quote }}}
            - {name: NODEREADY_CHART_REVISION, value: {{ include "nodeready.revision" . | quote }}}
          {{- if .Values.podMonitor.enabled }}
          ports:
            - {name: http, containerPort: {{ include "nodeready.port" . }}}
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {privileged: true, runAsUser: 0, runAsGroup: 0}
          terminationMessagePolicy: FallbackToLogsOnError
