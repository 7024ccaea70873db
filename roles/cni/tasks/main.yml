---
- name: Protect the cluster record with an admission policy
  bronze.talos.cni:
    step: protect_record

# Before the waits, since it may be the change that repairs Cilium.
- name: Roll out the inventory's Cilium version and values
  bronze.talos.cni:
    step: sync

# Also before the waits, since the agents may be down for want of it.
- name: Bring kube-proxy back, if the inventory asks for it with consent
  bronze.talos.cni:
    step: switch_kube_proxy
    nodes: "{{ _talos_targets | default(omit) }}"
  when: talos_confirm_kube_proxy | default('') | string | trim | lower == 'enabled'
  register: _cni_restore_kube_proxy

- name: Wait for Cilium's agents and operator
  bronze.talos.cilium_bootstrap:
    state: running
    nodes: "{{ _talos_targets | default(omit) }}"

- name: Wait for the nodes to be Ready
  bronze.talos.cni:
    step: wait
    nodes: "{{ _talos_targets | default(omit) }}"
    restarted: "{{ hostvars.localhost._talos_run.waves | default([]) | flatten }}"

- name: Switch kube-proxy, if the inventory asks for it with consent
  bronze.talos.cni:
    step: switch_kube_proxy
    nodes: "{{ _talos_targets | default(omit) }}"
  register: _cni_switch_kube_proxy

- name: Apply Cilium's own objects, such as address pools
  bronze.talos.cni:
    step: apply_objects
