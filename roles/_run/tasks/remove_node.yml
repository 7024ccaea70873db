---
- name: Ask whether the cluster has been paused
  bronze.talos.talos_pause_check:
  register: _run_pause

- name: Move replicas and pods off the node
  ansible.builtin.import_role:
    name: bronze.talos.node_evacuate
  vars:
    node_evacuate_reason: remove
    node_evacuate_purpose: removal
  when: not _run_pause.stopped and inventory_hostname in _run_result.recorded

- name: Leave etcd, wipe the machine, and forget the node
  bronze.talos.talos_remove:
  when: not _run_pause.stopped
