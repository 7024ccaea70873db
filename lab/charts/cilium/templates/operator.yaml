apiVersion: apps/v1
kind: Deployment
metadata:
  name: cilium-operator
  namespace: {{ .Release.Namespace }}
  labels:
    io.cilium/app: operator
    name: cilium-operator
    app.kubernetes.io/name: cilium-operator
    {{- include "labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels:
      io.cilium/app: operator
      name: cilium-operator
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: {{ eq (int .Values.operator.replicas) 1 | ternary "100%" "50%" }}
  template:
    metadata:
      annotations:
        prometheus.io/port: "9963"
        {{- if .Values.operator.rollOutPods }}
        {{- include "checksum" . | nindent 8 }}
        {{- end }}
        {{- with .Values.operator.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      labels:
        io.cilium/app: operator
        name: cilium-operator
        app.kubernetes.io/name: cilium-operator
        {{- include "labels" . | nindent 8 }}
    spec:
      {{- include "onHost" . | nindent 6 }}
      serviceAccountName: cilium-operator
      priorityClassName: system-cluster-critical
      tolerations: {{ toJson .Values.operator.tolerations }}
      {{- with .Values.operator.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      containers:
        - name: cilium-operator
          image: {{ .Values.operator.image.repository }}-generic:{{ .Values.operator.image.tag }}
          env:
            {{- include "env" . | nindent 12 }}
          {{- with .Values.operator.resources }}
          resources: {{ toJson . }}
          {{- end }}
          ports:
            - {name: health, containerPort: 9234, hostPort: 9234}
            - {name: prometheus, containerPort: 9963, hostPort: 9963}
