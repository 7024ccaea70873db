---
- name: Start
  ansible.builtin.import_playbook: _start.yml
  vars:
    _run_playbook: replace_disk

- name: Check
  ansible.builtin.import_playbook: _check.yml
  vars:
    _run_operation: replace_disk
    _run_needs_named_nodes: true

- name: Replace the disk
  hosts: "{{ hostvars.localhost._talos_run.batches | default([]) | flatten }}"
  serial: "{{ hostvars.localhost._talos_run.batches | default([]) | map('length') }}"
  order: inventory
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _run_is_for_cluster: true
    _run_operation: replace_disk
    _run_defers: "{{ not ansible_check_mode }}"
  tasks:
    - name: Work on the cluster
      block:
        - name: Take the node out, or find its new disk
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: operate

        - name: Reboot the node, and put its new disk to use
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: continue
          when: _run_result.paused

        - name: Keep the result as a job artifact
          ansible.builtin.set_stats:
            aggregate: false
            data:
              bronze_talos_replace_disk:
                state: "{{ _run_result.state }}"
          run_once: true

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
    _run_playbook: replace_disk
