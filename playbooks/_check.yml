---
# It follows _start.yml. With _run_operation, it also checks that operation's plan for every cluster of a fleet.
- name: Check everything before touching anything
  hosts: "{{ hostvars.localhost._talos_run.pattern | default([]) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Check
      block:
        - name: Find the clusters
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: find

        - name: Check every cluster before the first one is changed
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: check_fleet
          when: _run_operation is defined and _run_found.delegates | length > 1
          run_once: true
      rescue:
        - name: Stop the run
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: stop
