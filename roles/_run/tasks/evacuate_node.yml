---
- name: Ask whether the cluster has been paused
  bronze.talos.talos_pause_check:
  register: _run_pause

- name: Move replicas and pods off the node
  ansible.builtin.import_role:
    name: bronze.talos.node_evacuate
  vars:
    node_evacuate_allow_dead: true
  when: not _run_pause.stopped
