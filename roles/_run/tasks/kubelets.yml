---
- name: Move the contract, or upgrade the control plane
  ansible.builtin.assert:
    that: true
    quiet: true
  when: inventory_hostname in _run_result.changed_hosts
  changed_when: true

- name: Upgrade the kubelets
  ansible.builtin.import_tasks: maintain.yml
  vars:
    upgrade_purpose: kubelet
