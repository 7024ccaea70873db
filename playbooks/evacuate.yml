---
- name: Start
  ansible.builtin.import_playbook: _start.yml
  vars:
    _run_playbook: evacuate

- name: Check
  ansible.builtin.import_playbook: _check.yml
  vars:
    _run_operation: evacuate
    _run_needs_named_nodes: true

- name: Take the nodes out of service
  hosts: "{{ hostvars.localhost._talos_run.batches | default([]) | flatten }}"
  serial: "{{ hostvars.localhost._talos_run.batches | default([]) | map('length') }}"
  order: inventory
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _run_is_for_cluster: true
    _run_operation: evacuate
  tasks:
    - name: Work on the cluster
      block:
        - name: Check that the cluster can do without all of them together
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: operate

        - name: Evacuate the nodes, one at a time
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: waves
          vars:
            _run_waves: "{{ _run_result.targets | batch(1) | list }}"
            _run_node_role: bronze.talos._run
            _run_node_tasks: evacuate_node

        - name: Release the lock, and let the cluster soak
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: end_cluster
      rescue:
        - name: Stop the run
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: stop

- name: Finish
  ansible.builtin.import_playbook: _finish.yml
  vars:
    _run_playbook: evacuate
