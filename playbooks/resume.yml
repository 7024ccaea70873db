---
- name: Start
  ansible.builtin.import_playbook: _start.yml
  vars:
    _run_playbook: resume

- name: Check
  ansible.builtin.import_playbook: _check.yml
  vars:
    _run_needs_named_nodes: true

- name: Put the nodes back into service
  hosts: "{{ hostvars.localhost._talos_run.targets | default([]) }}"
  order: inventory
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Resume
      block:
        - name: Name the nodes that the inventory lacks
          bronze.talos.talos_clusters:
            find_unknown: true
          run_once: true

        - name: Take the cluster lock
          bronze.talos.talos_lock:

        - name: Uncordon the node, and restore its storage
          ansible.builtin.import_role:
            name: bronze.talos.node_evacuate
            tasks_from: resume

        - name: End the maintenance of an upgrade that stopped here
          bronze.talos.talos_maintenance:
            phase: end

        - name: Release the cluster lock
          bronze.talos.talos_lock:
            state: released
          when: inventory_hostname in hostvars.localhost._talos_run.delegates
      rescue:
        - name: Stop the run
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: stop

- name: Finish
  ansible.builtin.import_playbook: _finish.yml
  vars:
    _run_playbook: resume
