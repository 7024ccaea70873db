helmController:
  tolerations: []
sourceController:
  tolerations: []
kustomizeController:
  tolerations: []
