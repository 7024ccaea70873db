---
- name: Run the tasks of talos_before_node_tasks
  ansible.builtin.include_tasks:
    file: "{{ _upgrade_turn.before_tasks }}"
    apply:
      delegate_to: localhost
  when: _upgrade_turn.before_tasks is not none

- name: Move last replicas off the node, and drain it
  ansible.builtin.import_role:
    name: bronze.talos.node_evacuate
  vars:
    node_evacuate_reason: "{{ 'reboot' if _upgrade_purpose == 'rollback' else _upgrade_purpose }}"
    node_evacuate_purpose: "{{ _upgrade_turn.evacuation | default('reboot') }}"
  when: _upgrade_turn.drains

- name: Upgrade, reboot or roll back Talos, and confirm what booted
  bronze.talos.talos_upgrade:
    reboot: "{{ _upgrade_purpose == 'reboot' }}"
    rollback: "{{ _upgrade_purpose == 'rollback' }}"
  when: _upgrade_purpose != 'kubelet'

- name: Upgrade the kubelet
  bronze.talos.talos_kubernetes_upgrade:
    part: kubelet
  when: _upgrade_purpose == 'kubelet'

- name: Uncordon, and wait for the Node, etcd, the Cilium agent and the volumes
  bronze.talos.talos_turn:
    state: healthy

- name: Approve the kubelet's serving certificate
  bronze.talos.kubelet_csr_approve:
    nodes: ["{{ inventory_hostname }}"]
    restarted: ["{{ inventory_hostname }}"]
  when: talos_kubelet_serving_certs | default(false) | bool

- name: Run the tasks of talos_after_node_tasks
  ansible.builtin.include_tasks:
    file: "{{ _upgrade_turn.after_tasks }}"
    apply:
      delegate_to: localhost
  when: _upgrade_turn.after_tasks is not none

- name: Let the next node begin
  bronze.talos.talos_turn:
    state: ended
