nameOverride: argocd
fullnameOverride: ""
global:
  tolerations: []
  nodeSelector: {}
configs:
  cm: {}
  params: {}
controller:
  replicas: 1
server:
  replicas: 1
repoServer:
  replicas: 1
redis:
  enabled: true
