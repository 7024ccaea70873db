---
- name: Start etcd once, and record the nodes
  bronze.talos.talos_bootstrap:
    nodes: "{{ _talos_targets | default(omit) }}"
  register: _bootstrap_result
