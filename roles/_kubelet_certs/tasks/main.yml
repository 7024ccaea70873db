---
- name: Approve the serving certificates of verified kubelets  # noqa: var-naming[no-role-prefix]
  bronze.talos.kubelet_csr_approve:
    nodes: "{{ _talos_targets | default(omit) }}"
    restarted: "{{ hostvars.localhost._talos_run.waves | default([]) | flatten }}"
  when: talos_kubelet_serving_certs | default(false) | bool
  register: _kubelet_certs_review
  # site.yml counts each approval for its own node.
  changed_when: false
