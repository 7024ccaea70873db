---
- name: Uncordon the node once it is Ready
  bronze.talos.node_drain:
    state: uncordoned

- name: Give the node back to the guards, and wait for its disks and volumes
  bronze.talos.node_guards:
    state: restored
