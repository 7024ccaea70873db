---
- name: Show the state of each node
  bronze.talos.talos_info:
    nodes: "{{ hostvars.localhost._talos_run.targets }}"
    brief: true
  run_once: true
  failed_when: false

- name: Stop the run
  ansible.builtin.import_role:
    name: bronze.talos._run
    tasks_from: abort
