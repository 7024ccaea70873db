---
- name: Wait for Cilium's agents and operator
  bronze.talos.cilium_bootstrap:
    wait: true
    nodes: "{{ _talos_targets | default(omit) }}"

- name: Wait for the nodes to be Ready
  bronze.talos.talos_ready:
    nodes: "{{ _talos_targets | default(omit) }}"
