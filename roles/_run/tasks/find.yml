---
- name: Validate the inventory
  bronze.talos.talos_clusters:
    require_nodes: "{{ _run_needs_named_nodes | default(false) }}"
    carry_on: "{{ _run_carries_on | default(false) }}"
  run_once: true
  register: _run_found

- name: Publish the hosts that have work
  ansible.builtin.import_tasks: publish.yml
