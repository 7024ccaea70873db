---
- name: Check the cluster, and follow the plan
  # With no control plane, as when the inventory did not parse, localhost is there to fail the run.
  hosts: talos_*{{ '' if groups.talos_controlplane | default([]) else ':localhost' }}
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Read the inventory
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: find

    - name: Replace etcd with the snapshot
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: operate
      vars:
        _run_operation: restore

    - name: Write the talosconfig and kubeconfig
      bronze.talos.talos_credentials:
        host: "{{ _run_found.delegates[0] }}"
        admin_files: true
      run_once: true
