---
- name: Start
  ansible.builtin.import_playbook: _start.yml
  vars:
    _run_playbook: reboot

- name: Check
  ansible.builtin.import_playbook: _check.yml
  vars:
    _run_operation: reboot
    _run_needs_named_nodes: true

- name: Reboot the nodes of one cluster at a time
  hosts: "{{ hostvars.localhost._talos_run.batches | default([]) | flatten }}"
  serial: "{{ hostvars.localhost._talos_run.batches | default([]) | map('length') }}"
  order: inventory
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _run_is_for_cluster: true
    _run_operation: reboot
    upgrade_purpose: reboot
  tasks:
    - name: Work on the cluster
      block:
        # This comes before the checks, which would take another run's work for ill health.
        - name: Take the cluster lock
          bronze.talos.talos_lock:
          run_once: true

        - name: Reboot the nodes
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: roll

        - name: Release the lock, and let the cluster soak
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: end_cluster
      rescue:
        - name: Stop the run
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: stop

- name: Show the result
  ansible.builtin.import_playbook: _show_nodes.yml
  vars:
    _run_playbook: reboot

- name: Finish
  ansible.builtin.import_playbook: _finish.yml
  vars:
    _run_playbook: reboot
