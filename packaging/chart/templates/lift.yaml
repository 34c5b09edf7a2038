{{- /* Helm takes the controller's rights away together with its pods, so a hook lifts its taints after that. */}}
{{- $controller := include "nodeready.controllerName" . }}
{{- $isTurnedOff := and (not .Values.controller.enabled) .Release.IsUpgrade (lookup "apps/v1" "Deployment" .Release.Namespace $controller) }}
{{- if or .Values.controller.enabled $isTurnedOff }}
{{- $name := printf "%s-lift" $controller }}
{{- $hook := dict "helm.sh/hook" (ternary "post-delete" "post-upgrade" .Values.controller.enabled) "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $rules := list
  (dict "apiGroups" (list "") "resources" (list "nodes") "verbs" (list "list" "patch"))
  (dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create")) }}
{{ include "nodeready.account" (dict "top" . "name" $name "rules" $rules "annotations" $hook) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodeready.labels" (list . "nodeready-controller") | nindent 4 }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  template:
    spec:
      restartPolicy: Never
      {{- include "nodeready.controllerPod" (dict "top" . "name" $name "args" (list "controller" "--lift")) | nindent 6 }}
{{- end }}
