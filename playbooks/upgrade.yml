---
- name: Start
  ansible.builtin.import_playbook: _start.yml
  vars:
    _run_playbook: upgrade

- name: Check
  ansible.builtin.import_playbook: _check.yml
  vars:
    _run_operation: upgrade

- name: Upgrade one cluster at a time
  hosts: "{{ hostvars.localhost._talos_run.batches | default([]) | flatten }}"
  serial: "{{ hostvars.localhost._talos_run.batches | default([]) | map('length') }}"
  order: inventory
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _run_is_for_cluster: true
  tasks:
    - name: Work on the cluster
      block:
        # This comes before the checks, which would take another run's work for ill health.
        - name: Take the cluster lock
          bronze.talos.talos_lock:
          run_once: true

        - name: Upgrade Talos and Kubernetes
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: route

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
    _run_playbook: upgrade

- name: Finish
  ansible.builtin.import_playbook: _finish.yml
  vars:
    _run_playbook: upgrade
