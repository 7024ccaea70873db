---
- name: Run the tasks of talos_before_node_tasks
  ansible.builtin.include_tasks: hook.yml
  vars:
    _upgrade_hook: "{{ _upgrade_maintenance.hooks.talos_before_node_tasks }}"
  when: _upgrade_maintenance.hooks.talos_before_node_tasks is defined

- name: Move last replicas off the node, and drain it
  ansible.builtin.import_role:
    name: bronze.talos.node_evacuate
    # The task that began the maintenance has validated the same variables.
    rolespec_validate: false
  vars:
    node_evacuate_reason: "{{ _upgrade_purpose if _upgrade_purpose in ['upgrade', 'kubelet'] else 'reboot' }}"
    node_evacuate_purpose: "{{ _upgrade_maintenance.evacuation | default('reboot', true) }}"
  when: _upgrade_maintenance.evacuation is not none

- name: Upgrade, reboot, roll back or reinstall the node, and confirm the result
  bronze.talos.talos_maintenance:
    phase: work
    purpose: "{{ _upgrade_purpose }}"

- name: Uncordon, and wait for the Node, etcd, the CNI's agent and the volumes
  bronze.talos.talos_maintenance:
    phase: recover

- name: Approve the kubelet's serving certificate
  bronze.talos.kubelet_csr_approve:
    nodes: ["{{ inventory_hostname }}"]
    restarted: ["{{ inventory_hostname }}"]
  when: talos_kubelet_serving_certs | default(false) | bool

- name: Run the tasks of talos_after_node_tasks
  ansible.builtin.include_tasks: hook.yml
  vars:
    _upgrade_hook: "{{ _upgrade_maintenance.hooks.talos_after_node_tasks }}"
  when: _upgrade_maintenance.hooks.talos_after_node_tasks is defined

- name: Let the next node begin
  bronze.talos.talos_maintenance:
    phase: end
