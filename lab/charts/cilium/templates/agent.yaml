apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cilium
  namespace: {{ .Release.Namespace }}
  labels:
    k8s-app: cilium
    app.kubernetes.io/name: cilium-agent
    {{- include "labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      k8s-app: cilium
  updateStrategy: {{ toJson .Values.updateStrategy }}
  template:
    metadata:
      annotations:
        kubectl.kubernetes.io/default-container: cilium-agent
        {{- if .Values.rollOutCiliumPods }}
        {{- include "checksum" . | nindent 8 }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      labels:
        k8s-app: cilium
        app.kubernetes.io/name: cilium-agent
        {{- include "labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "onHost" . | nindent 6 }}
      serviceAccountName: cilium
      priorityClassName: system-node-critical
      tolerations: {{ toJson .Values.tolerations }}
      initContainers:
        - name: config
          image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
          command:
            - build-config
            {{- if hasKey .Values.k8s "apiServerURLs" }}
            - --k8s-api-server-urls={{ .Values.k8s.apiServerURLs }}
            {{- end }}
          env:
            {{- include "env" . | nindent 12 }}
        {{- if .Values.cgroup.autoMount.enabled }}
        - name: mount-cgroup
          image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
        {{- end }}
        - name: clean-cilium-state
          image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
          securityContext:
            capabilities:
              add: {{ toJson .Values.securityContext.capabilities.cleanCiliumState }}
      containers:
        - name: cilium-agent
          image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
          env:
            {{- include "env" . | nindent 12 }}
          {{- with .Values.resources }}
          resources: {{ toJson . }}
          {{- end }}
          securityContext:
            capabilities:
              add: {{ toJson .Values.securityContext.capabilities.ciliumAgent }}
      volumes:
        - name: etc-cni-netd
          hostPath:
            path: /etc/cni/net.d
