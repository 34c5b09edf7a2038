{{- define "nodeready.suffix" -}}
{{- if ne .Release.Name "nodeready" }}-{{ .Release.Name | trunc 30 | trimSuffix "-" | trimSuffix "." }}{{ end -}}
{{- end -}}

{{- define "nodeready.name" -}}
nodeready{{ include "nodeready.suffix" . }}
{{- end -}}

{{/* The daemon knows its canary by the start of this name, and by its label. */}}
{{- define "nodeready.canaryName" -}}
nodeready-canary{{ include "nodeready.suffix" . }}
{{- end -}}

{{- define "nodeready.serviceAccountName" -}}
{{- .Values.serviceAccount.name | default (ternary (include "nodeready.canaryName" .) "default" .Values.serviceAccount.create) -}}
{{- end -}}

{{/* These two take a list of the context and the application's name. */}}
{{- define "nodeready.selector" -}}
app.kubernetes.io/name: {{ index . 1 }}
app.kubernetes.io/instance: {{ (index . 0).Release.Name | quote }}
{{- end -}}

{{- define "nodeready.labels" -}}
{{- $top := index . 0 -}}
{{ include "nodeready.selector" . }}
app.kubernetes.io/version: {{ $top.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $top.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $top.Chart.Name $top.Chart.Version | replace "+" "_" }}
{{- end -}}

{{- define "nodeready.image" -}}
{{- $repository := required "Set image.repository to where you have put the image of packaging/build image" .Values.image.repository -}}
{{- if .Values.image.digest -}}
{{ $repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{- define "nodeready.config" -}}
{{- $config := deepCopy (.Values.config | default dict) -}}
{{- if .Values.podMonitor.enabled -}}
{{- $config = merge $config (dict "http" (dict "listen" (list "0.0.0.0:9440"))) -}}
{{- end -}}
{{- toJson $config -}}
{{- end -}}

{{- define "nodeready.port" -}}
{{- dig "http" "listen" (list ":9440") (include "nodeready.config" . | fromJson) | first | splitList ":" | last -}}
{{- end -}}

{{/* A daemon that stops while this has changed leaves the Node's condition to the next. So it leaves out what chooses the nodes. */}}
{{- define "nodeready.revision" -}}
{{- $values := pick .Values "image" "imagePullSecrets" "priorityClassName" "resources" "podLabels" "podAnnotations" -}}
{{- list .Chart.Version $values (include "nodeready.config" .) | toJson | sha256sum | trunc 16 -}}
{{- end -}}

{{- define "nodeready.placement" -}}
{{- pick .Values "nodeSelector" "affinity" "tolerations" "imagePullSecrets" | toYaml -}}
{{- end -}}
