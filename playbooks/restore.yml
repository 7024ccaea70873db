---
- name: Find the cluster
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

    - name: Make sure that the run is about one cluster
      ansible.builtin.assert:
        that: _run_found.leads | length == 1
        fail_msg: A snapshot belongs to one cluster. Choose that cluster's hosts with --limit.
        quiet: true
      run_once: true

- name: Restore the cluster
  hosts: "{{ hostvars.localhost._talos_run.leads | default([]) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Replace etcd with the snapshot
      bronze.talos.talos_restore:
        nodes: "{{ hostvars.localhost._talos_run.targets }}"

    - name: Write the talosconfig and kubeconfig
      bronze.talos.talos_credentials:
        admin_files: true
