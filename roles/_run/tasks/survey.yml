---
- name: Validate the inventory and compare it with the nodes
  bronze.talos.talos_plan:
    purpose: apply
  run_once: true
  register: _run_found

- name: Pass the work on
  ansible.builtin.import_tasks: publish.yml
