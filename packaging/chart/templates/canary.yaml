{{- if .Values.canary.enabled }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "nodeready.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodeready.labels" (list . "nodeready-canary") | nindent 4 }}
---
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "nodeready.canaryName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodeready.labels" (list . "nodeready-canary") | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "nodeready.selector" (list . "nodeready-canary") | nindent 6 }}
  updateStrategy:
    {{- toYaml .Values.updateStrategy | nindent 4 }}
  template:
    metadata:
      labels:
        {{- include "nodeready.labels" (list . "nodeready-canary") | nindent 8 }}
        {{- merge (dict) .Values.canary.podLabels (dict "sidecar.istio.io/inject" "false") | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict) .Values.canary.podAnnotations (dict "linkerd.io/inject" "disabled") | toYaml | nindent 8 }}
    spec:
      {{- include "nodeready.placement" . | nindent 6 }}
      # It has no priority and requests nothing, so no other pod has to make room for it.
      terminationGracePeriodSeconds: 1
      enableServiceLinks: false
      serviceAccountName: {{ include "nodeready.serviceAccountName" . | quote }}
      # It mounts the token itself, since a policy may turn this off for every pod.
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
      containers:
        - name: canary
          image: {{ include "nodeready.image" . | quote }}
          imagePullPolicy: {{ .Values.canary.pullPolicy }}
          args: [canary-pod]
          volumeMounts:
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
          resources:
            requests: {cpu: "0", memory: "0"}
            limits: {cpu: "1", memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}
