---
bugfixes:
  - A run that has fallen back to one control plane's API server returns to the endpoint when that server loses its etcd member.
    Removing the VIP's holder could stall until its API server had stopped.
