{{- $name := .Values.nameOverride }}
{{- $prefix := .Values.fullnameOverride | default (contains $name .Release.Name | ternary .Release.Name (print .Release.Name "-" $name)) }}
{{- $components := dict "application-controller" .Values.controller "server" .Values.server "repo-server" .Values.repoServer }}
{{- if .Values.redis.enabled }}
{{- $_ := set $components "redis" (dict "replicas" 1) }}
{{- end }}
{{- range $component, $values := $components }}
{{- $selector := dict "app.kubernetes.io/name" (print $name "-" $component) "app.kubernetes.io/instance" $.Release.Name }}
{{- $labels := merge (dict "app.kubernetes.io/component" $component "app.kubernetes.io/part-of" "argocd" "app.kubernetes.io/version" $.Chart.AppVersion) $selector }}
{{- $stateful := eq $component "application-controller" }}
---
apiVersion: apps/v1
kind: {{ $stateful | ternary "StatefulSet" "Deployment" }}
metadata:
  name: {{ $prefix }}-{{ $component }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  replicas: {{ $values.replicas }}
  {{- if $stateful }}
  serviceName: {{ $prefix }}-{{ $component }}
  {{- end }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ toJson $labels }}
    spec:
      tolerations: {{ $values.tolerations | default $.Values.global.tolerations | toJson }}
      nodeSelector: {{ $values.nodeSelector | default $.Values.global.nodeSelector | toJson }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: {{ $component }}
          image: quay.io/argoproj/argocd:{{ $.Chart.AppVersion }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
{{- end }}
