---
# The first part of upgrade.yml, reboot.yml and rollback.yml, which set upgrade_purpose.
- name: Check everything before touching anything
  # With no control plane, as when the inventory did not parse, localhost is there to fail the run.
  hosts: talos_*{{ '' if groups.talos_controlplane | default([]) else ':localhost' }}
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Find the clusters
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: find
      vars:
        _run_needs_named_nodes: "{{ upgrade_purpose != 'upgrade' }}"

    # This comes before the checks, which would take another run's work for ill health.
    - name: Lock
      block:
        - name: Take the cluster lock
          bronze.talos.talos_lock:
            host: "{{ item }}"
          loop: "{{ _run_found.delegates }}"
          run_once: true
      rescue:
        - name: Stop the run
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: abort

    - name: Plan the waves, pull the installer and save a snapshot
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: operate
      vars:
        _run_operation: "{{ upgrade_purpose }}"
