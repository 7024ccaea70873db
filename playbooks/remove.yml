---
- name: Start
  ansible.builtin.import_playbook: _start.yml
  vars:
    _run_playbook: remove

- name: Find the nodes that the inventory no longer has
  hosts: "{{ hostvars.localhost._talos_run.pattern | default([]) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Find them
      block:
        - name: Compare the cluster with the inventory
          bronze.talos.talos_clusters:
            find_unknown: true
          run_once: true
          register: _remove_unknown

        - name: Add those that talos_nodes names to the inventory of this run
          ansible.builtin.add_host:
            name: "{{ item.name }}"
            groups: "{{ item.groups }}"
            ansible_host: "{{ item.ansible_host }}"
            talos_cluster_name: "{{ item.talos_cluster_name }}"
            talos_hostname: "{{ item.talos_hostname }}"
            talos_version: "{{ item.talos_version }}"
            # Nothing is installed, but every host must have a disk.
            talos_install_disk: /dev/null
            talos_storage_preset: ""
            talos_maintenance_address: ""
            _talos_added_for_removal: true
          loop: "{{ _remove_unknown.hosts }}"
          changed_when: false
      rescue:
        - name: Stop the run
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: stop

- name: Check
  ansible.builtin.import_playbook: _check.yml
  vars:
    _run_operation: remove
    _run_needs_named_nodes: true

- name: Remove the nodes
  hosts: "{{ hostvars.localhost._talos_run.batches | default([]) | flatten }}"
  serial: "{{ hostvars.localhost._talos_run.batches | default([]) | map('length') }}"
  order: inventory
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _run_is_for_cluster: true
    _run_operation: remove
  tasks:
    - name: Work on the cluster
      block:
        - name: Check that the nodes can go, and put them in order
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: operate

        - name: Remove the nodes, one at a time
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: waves
          vars:
            _run_waves: "{{ _run_result.waves | flatten | batch(1) | list }}"
            _run_node_role: bronze.talos._run
            _run_node_tasks: remove_node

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
    _run_playbook: remove
