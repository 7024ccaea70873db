---
- name: Roll out Talos, and config that needs a reboot
  ansible.builtin.import_tasks: roll.yml
  vars:
    _run_operation: upgrade
    upgrade_purpose: upgrade

- name: Move the contract, upgrade the control plane, and plan the kubelets' waves
  bronze.talos.talos_operation:
    name: kubernetes
    nodes: "{{ _run_nodes }}"
    defer_rollouts: true
  run_once: true
  register: _run_result
  # The next tasks count each change for its own node.
  changed_when: false

- name: Upgrade the kubelets
  ansible.builtin.include_tasks: kubelets.yml
  when: (_run_result.changed_hosts + _run_result.waves) | length > 0
