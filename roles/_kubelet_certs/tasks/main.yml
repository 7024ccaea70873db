---
- name: Approve the serving certificates of verified kubelets
  bronze.talos.kubelet_csr_approve:
    nodes: "{{ _talos_targets | default(omit) }}"
    restarted: "{{ hostvars.localhost._talos_run.waves | default([]) | flatten }}"
  when: talos_kubelet_serving_certs | default(false) | bool
