{{- if ne (toString .Values.envoy.enabled) "false" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: cilium-envoy-config
  namespace: {{ .Release.Namespace }}
data:
  connect-timeout: {{ .Values.envoy.connectTimeoutSeconds }}s
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cilium-envoy
  namespace: {{ .Release.Namespace }}
  labels:
    k8s-app: cilium-envoy
    app.kubernetes.io/name: cilium-envoy
    {{- include "labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      k8s-app: cilium-envoy
  updateStrategy: {{ toJson .Values.updateStrategy }}
  template:
    metadata:
      annotations:
        {{- if .Values.envoy.rollOutPods }}
        cilium.io/cilium-envoy-configmap-checksum: {{ .Values.envoy.connectTimeoutSeconds | toString | sha256sum | quote }}
        {{- end }}
        {{- with .Values.envoy.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      labels:
        k8s-app: cilium-envoy
        app.kubernetes.io/name: cilium-envoy
        {{- include "labels" . | nindent 8 }}
    spec:
      {{- include "onHost" . | nindent 6 }}
      serviceAccountName: cilium-envoy
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      containers:
        - name: cilium-envoy
          image: quay.io/cilium/cilium-envoy:v1.37.5
          env:
            {{- include "env" . | nindent 12 }}
{{- end }}
