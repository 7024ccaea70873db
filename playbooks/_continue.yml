---
# The waves at which an operation has paused, and then its next part. The importing playbook sets _run_operation.
- name: Reboot the nodes
  ansible.builtin.import_playbook: _waves.yml
  vars:
    upgrade_purpose: reboot

- name: Go on with the operation
  hosts: >-
    {{ hostvars.localhost._talos_run.delegates if hostvars.localhost._talos_run.result.paused | default(false) else [] }}
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Follow the rest of the plan
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: operate
