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

    - name: Check
      block:
        # Before the preflight, which would take another run's work for ill health.
        - name: Keep other runs out
          bronze.talos.talos_lock:
            host: "{{ item }}"
          loop: "{{ _run_found.leads }}"
          run_once: true

        - name: Check the clusters, and plan the waves
          bronze.talos.talos_upgrade_plan:
            purpose: "{{ upgrade_purpose }}"
          run_once: true
          register: _run_found

        - name: Pass the work on
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: publish
      rescue:
        - name: Stop the run
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: abort

- name: Prepare each cluster that has work
  hosts: "{{ hostvars.localhost._talos_run.leads | default([]) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Prepare
      when: inventory_hostname in _run_found.busy
      block:
        - name: Make sure of the Lease, as the API may only just have come back
          bronze.talos.talos_lock:

        - name: Save a verified snapshot of etcd
          bronze.talos.talos_backup:
          when: upgrade_purpose == 'upgrade'
      rescue:
        - name: Stop the run
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: abort
