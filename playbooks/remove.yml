---
- name: Find the nodes that the inventory no longer has
  # With no control plane, as when the inventory did not parse, localhost is there to fail the run.
  hosts: talos_*{{ '' if groups.talos_controlplane | default([]) else ':localhost' }}
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Make sure that the tags select this playbook
      bronze.talos.talos_tags:
      run_once: true
      tags: always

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
      loop: "{{ _remove_unknown.hosts }}"
      changed_when: false

- name: Check everything before touching anything
  hosts: talos_*
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Read the inventory
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: find
      vars:
        _run_needs_named_nodes: true

    - name: Check that the nodes can go, and put them in order
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: operate
      vars:
        _run_operation: remove

- name: Remove the nodes, one at a time
  hosts: "{{ hostvars.localhost._talos_run.waves | default([]) | flatten }}"
  serial: 1
  order: inventory
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Remove
      block:
        - name: Move replicas and pods off the node
          ansible.builtin.import_role:
            name: bronze.talos.node_evacuate
          vars:
            node_evacuate_reason: remove
            node_evacuate_purpose: removal
          when: inventory_hostname in _run_found.recorded

        - name: Leave etcd, wipe the machine, and forget the node
          bronze.talos.talos_remove:
      rescue:
        - name: Stop the run
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: abort

- name: Finish
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  gather_facts: false
  tasks:
    - name: Release the cluster lock
      bronze.talos.talos_lock:
        state: released
