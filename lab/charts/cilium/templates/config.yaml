apiVersion: v1
kind: ConfigMap
metadata:
  name: cilium-config
  namespace: {{ .Release.Namespace }}
data:
  cluster-name: {{ .Values.cluster.name | quote }}
  cluster-id: {{ .Values.cluster.id | quote }}
  debug: {{ .Values.debug.enabled | quote }}
  ipam: {{ .Values.ipam.mode | quote }}
  enable-ipv4: {{ .Values.ipv4.enabled | quote }}
  enable-ipv6: {{ .Values.ipv6.enabled | quote }}
  {{- with .Values.underlayProtocol }}
  underlay-protocol: {{ . | quote }}
  {{- end }}
  {{- if and (semverCompare ">=1.20" .Chart.Version) (semverCompare ">=1.20" (default "1.20" .Values.upgradeCompatibility)) }}
  envoy-xds-mode: ads
  {{- end }}
  routing-mode: {{ .Values.routingMode | default "tunnel" | quote }}
  tunnel-protocol: {{ .Values.tunnelProtocol | default "vxlan" | quote }}
  kube-proxy-replacement: {{ .Values.kubeProxyReplacement | quote }}
  {{- if eq (toString .Values.kubeProxyReplacement) "true" }}
  kube-proxy-replacement-healthz-bind-address: ""
  {{- end }}
  bpf-lb-sock: {{ .Values.socketLB.enabled | quote }}
  {{- if hasKey .Values.socketLB "hostNamespaceOnly" }}
  bpf-lb-sock-hostns-only: {{ .Values.socketLB.hostNamespaceOnly | quote }}
  {{- end }}
  cgroup-root: {{ .Values.cgroup.hostRoot | quote }}
  cni-exclusive: {{ .Values.cni.exclusive | quote }}
  enable-hubble: {{ .Values.hubble.enabled | quote }}
  {{- with .Values.MTU }}
  mtu: {{ . | quote }}
  {{- end }}
  {{- if .Values.bpf.masquerade }}
  enable-bpf-masquerade: "true"
  {{- end }}
  {{- if .Values.encryption.enabled }}
  enable-{{ .Values.encryption.type }}: "true"
  {{- end }}
  {{- if .Values.l2announcements.enabled }}
  enable-l2-announcements: "true"
  {{- end }}
  {{- if .Values.bgpControlPlane.enabled }}
  enable-bgp-control-plane: "true"
  {{- end }}
  {{- if .Values.gatewayAPI.enabled }}
  enable-gateway-api: "true"
  {{- end }}
  {{- if .Values.ingressController.enabled }}
  enable-ingress-controller: "true"
  {{- end }}
  {{- if .Values.prometheus.enabled }}
  prometheus-serve-addr: ":9962"
  {{- end }}
  {{- /* Helm 3 keeps a default that is null and Helm 4 drops it, so these differ as in the real chart. */}}
  {{- if hasKey .Values.debug "verbose" }}
  debug-verbose: {{ .Values.debug.verbose | default "" | quote }}
  {{- end }}
  {{- if hasKey .Values.nodePort "addresses" }}
  nodeport-addresses: {{ .Values.nodePort.addresses | join " " | quote }}
  {{- end }}
  {{- if hasKey .Values "policyCIDRMatchMode" }}
  policy-cidr-match-mode: {{ .Values.policyCIDRMatchMode | join " " | quote }}
  {{- end }}
  {{- range $key, $value := .Values.extraConfig }}
  {{ $key }}: {{ $value | quote }}
  {{- end }}
