---
- name: Export the Applications
  bronze.talos.gitops_export:

- name: Find out whether Argo CD must be installed
  bronze.talos.argocd_release:
  register: _gitops_argocd

- name: Install Argo CD
  ansible.builtin.include_tasks: install.yml
  when: _gitops_argocd.helm is defined

- name: Hand the CNI over to Argo CD
  bronze.talos.cni_handover:
    nodes: "{{ _talos_targets | default(omit) }}"
