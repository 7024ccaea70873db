---
- name: Uncordon the node once it is Ready
  bronze.talos.node_drain:
    state: uncordoned

- name: Give the node back to Longhorn, and wait for its disks and volumes
  bronze.talos.longhorn_evacuate:
    state: restored
