apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: argocd-cm
    app.kubernetes.io/part-of: argocd
data:
  {{- range $key, $value := .Values.configs.cm }}
  {{ $key }}: {{ $value | quote }}
  {{- end }}
