{{- define "labels" -}}
app.kubernetes.io/part-of: cilium
helm.sh/chart: cilium-{{ .Chart.Version }}
{{- end }}

{{- define "checksum" -}}
cilium.io/cilium-configmap-checksum: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum | quote }}
{{- end }}

{{- define "onHost" -}}
hostNetwork: true
{{- if semverCompare ">=1.33-0" .Capabilities.KubeVersion.Version }}
hostUsers: true
{{- end }}
nodeSelector:
  kubernetes.io/os: linux
{{- end }}

{{- define "env" -}}
- name: CILIUM_K8S_NAMESPACE
  value: {{ .Release.Namespace }}
{{- if .Values.k8sServiceHost }}
- name: KUBERNETES_SERVICE_HOST
  value: {{ .Values.k8sServiceHost | quote }}
- name: KUBERNETES_SERVICE_PORT
  value: {{ .Values.k8sServicePort | quote }}
{{- end }}
{{- end }}

{{- define "certgen" -}}
template:
  metadata:
    labels:
      k8s-app: hubble-generate-certs
  spec:
    restartPolicy: OnFailure
    serviceAccountName: hubble-generate-certs
    {{- with .Values.certgen.tolerations }}
    tolerations: {{ toJson . }}
    {{- end }}
    containers:
      - name: certgen
        image: quay.io/cilium/certgen:v0.4.8
        args:
          - --debug={{ .Values.debug.enabled }}
          - --cluster={{ .Values.cluster.name }}
          - --days={{ .Values.hubble.tls.auto.certValidityDuration }}
          - --relay={{ .Values.hubble.relay.enabled }}
{{- end }}
