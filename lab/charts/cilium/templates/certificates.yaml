{{- $auto := .Values.hubble.tls.auto }}
{{- $method := and .Values.hubble.enabled .Values.hubble.tls.enabled $auto.enabled | ternary $auto.method "" }}
{{- $secrets := dict "hubble-server-certs" (eq $method "helm") }}
{{- $_ := set $secrets "cilium-ca" (or (eq $method "helm") .Values.tls.ca.key) }}
{{- $mesh := .Values.clustermesh }}
{{- $_ := set $secrets "clustermesh-apiserver-server-cert" (and $mesh.useAPIServer (eq $mesh.apiserver.tls.auto.method "helm")) }}
{{- range $name, $wanted := $secrets }}
{{- if $wanted }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
data:
  tls.key: {{ $.Values.tls.ca.key | default (randAlphaNum 32 | b64enc) }}
{{- end }}
{{- end }}
{{- if eq $method "cronJob" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: hubble-generate-certs-{{ include "certgen" . | sha256sum | trunc 10 }}
  namespace: {{ .Release.Namespace }}
  labels:
    k8s-app: hubble-generate-certs
    app.kubernetes.io/name: hubble-generate-certs
    {{- include "labels" . | nindent 4 }}
spec:
  {{- include "certgen" . | nindent 2 }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: hubble-generate-certs
  namespace: {{ .Release.Namespace }}
  labels:
    k8s-app: hubble-generate-certs
    {{- include "labels" . | nindent 4 }}
spec:
  schedule: {{ $auto.schedule | quote }}
  jobTemplate:
    spec:
      {{- include "certgen" . | nindent 6 }}
{{- end }}
