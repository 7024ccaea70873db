{{- range $part := list "helm" "source" "kustomize" }}
{{- $name := print $part "-controller" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels:
    app.kubernetes.io/component: {{ $name }}
    app.kubernetes.io/part-of: flux
spec:
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}}
    spec:
      tolerations: {{ (index $.Values (print $part "Controller")).tolerations | toJson }}
      containers:
        - name: manager
          image: ghcr.io/fluxcd/{{ $name }}:v1
{{- end }}
