---
- name: Move replicas and pods off the node
  ansible.builtin.import_role:
    name: bronze.talos.node_evacuate
  vars:
    node_evacuate_allow_dead: true
