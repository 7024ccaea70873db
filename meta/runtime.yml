---
requires_ansible: ">=2.19.0"
action_groups:
  talos:
    - cilium_bootstrap
    - talos_bootstrap
    - talos_client_configs
    - talos_clusters
    - talos_info
    - talos_lock
    - talos_patch
    - talos_plan
    - talos_ready
    - talos_render
    - talos_secrets
