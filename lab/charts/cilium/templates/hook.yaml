apiVersion: v1
kind: ConfigMap
metadata:
  name: cilium-post-install
  namespace: {{ .Release.Namespace }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
data:
  version: {{ .Chart.Version }}
