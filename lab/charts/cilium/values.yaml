# The names are those of Cilium's chart, and so are the defaults that matter. The lab sets the image tags.
image:
  repository: quay.io/cilium/cilium
  tag: v0.0.0
cluster:
  name: default
  id: 0
debug:
  enabled: false
  verbose: null
rollOutCiliumPods: false
podAnnotations: {}
podLabels: {}
resources: {}
extraConfig: {}
tolerations:
  - operator: Exists
updateStrategy:
  type: RollingUpdate
  rollingUpdate:
    maxUnavailable: 2
upgradeCompatibility: null
kubeProxyReplacement: "false"
k8sServiceHost: ""
k8sServicePort: ""
k8s:
  apiServerURLs: null
routingMode: ""
tunnelProtocol: ""
MTU: 0
policyCIDRMatchMode: null
underlayProtocol: ""
ipv4:
  enabled: true
ipv6:
  enabled: false
ipam:
  mode: cluster-pool
nodePort:
  addresses: null
socketLB:
  enabled: false
bpf:
  masquerade: null
encryption:
  enabled: false
  type: ipsec
l2announcements:
  enabled: false
cni:
  exclusive: true
cgroup:
  autoMount:
    enabled: true
  hostRoot: /run/cilium/cgroupv2
securityContext:
  capabilities:
    ciliumAgent: [NET_ADMIN, SYS_ADMIN, SYS_MODULE]
    cleanCiliumState: [NET_ADMIN, SYS_ADMIN, SYS_MODULE]
prometheus:
  enabled: false
  serviceMonitor:
    enabled: false
    trustCRDsExist: false
ingressController:
  enabled: false
  secretsNamespace:
    name: cilium-secrets
gatewayAPI:
  enabled: false
  secretsNamespace:
    name: cilium-secrets
envoyConfig:
  enabled: false
  secretsNamespace:
    name: cilium-secrets
bgpControlPlane:
  enabled: false
  secretsNamespace:
    name: kube-system
tls:
  ca:
    cert: ""
    key: ""
  secretsNamespace:
    name: cilium-secrets
clustermesh:
  useAPIServer: false
  apiserver:
    tls:
      auto:
        enabled: true
        method: helm
certgen:
  tolerations: []
hubble:
  enabled: true
  relay:
    enabled: false
    rollOutPods: false
  ui:
    enabled: false
    rollOutPods: false
  tls:
    enabled: true
    auto:
      enabled: true
      method: helm
      certValidityDuration: 365
      schedule: 0 0 1 */4 *
envoy:
  enabled: null
  connectTimeoutSeconds: 2
  rollOutPods: false
  podAnnotations: {}
operator:
  replicas: 2
  rollOutPods: false
  podAnnotations: {}
  resources: {}
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              io.cilium/app: operator
  image:
    repository: quay.io/cilium/operator
    tag: v0.0.0
  tolerations:
    - key: node-role.kubernetes.io/control-plane
      operator: Exists
    - key: node.kubernetes.io/not-ready
      operator: Exists
