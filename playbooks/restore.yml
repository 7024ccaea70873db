---
- name: Start
  ansible.builtin.import_playbook: _start.yml
  vars:
    _run_playbook: restore

- name: Check
  ansible.builtin.import_playbook: _check.yml
  vars:
    _run_operation: restore

- name: Restore the cluster
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  serial: 1
  order: inventory
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _run_is_for_cluster: true
  tasks:
    - name: Work on the cluster
      block:
        - name: Replace etcd with the snapshot
          bronze.talos.talos_operation:
            name: restore
            nodes: "{{ hostvars.localhost._talos_run.targets }}"
          run_once: true

        - name: Write the talosconfig and kubeconfig
          bronze.talos.talos_credentials:
            admin_files: true
      rescue:
        - name: Stop the run
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: stop

- name: Finish
  ansible.builtin.import_playbook: _finish.yml
  vars:
    _run_playbook: restore
