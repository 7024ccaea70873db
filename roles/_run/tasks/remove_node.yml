---
- name: Move replicas and pods off the node
  ansible.builtin.import_role:
    name: bronze.talos.node_evacuate
  vars:
    node_evacuate_reason: remove
    node_evacuate_purpose: removal
  when: inventory_hostname in _run_result.recorded

- name: Leave etcd, wipe the machine, and forget the node
  bronze.talos.talos_remove:
