{{- if .Values.ingressController.enabled }}
---
apiVersion: v1
kind: Service
metadata: {name: cilium-ingress, namespace: {{ .Release.Namespace }}}
spec:
  type: LoadBalancer
  ports: [{name: http, port: 80, protocol: TCP}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: cilium-ingress
  namespace: {{ .Release.Namespace }}
  labels: {kubernetes.io/service-name: cilium-ingress}
addressType: IPv4
endpoints: [{addresses: [192.0.2.1]}]
ports: [{port: 9999}]
{{- end }}
{{- if and .Values.gatewayAPI.enabled (.Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/GatewayClass") }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: cilium}
spec: {controllerName: io.cilium/gateway-controller}
{{- end }}
{{- $monitor := .Values.prometheus.serviceMonitor }}
{{- if and .Values.prometheus.enabled $monitor.enabled }}
{{- if not (or $monitor.trustCRDsExist (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1")) }}
{{- fail "a ServiceMonitor needs monitoring.coreos.com/v1, or trustCRDsExist" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: cilium-agent, namespace: {{ .Release.Namespace }}}
spec:
  selector: {matchLabels: {k8s-app: cilium}}
{{- end }}
