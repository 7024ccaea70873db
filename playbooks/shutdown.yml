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
      vars:
        _run_needs_named_nodes: "{{ talos_nodes | default(none) is truthy }}"

    - name: Make sure that the run is about one cluster
      ansible.builtin.assert:
        that: _run_found.delegates | length == 1
        fail_msg: Choose one cluster's hosts with --limit.
        quiet: true
      run_once: true

- name: Shut down
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Quiesce the storage and the databases, and switch the machines off
      bronze.talos.talos_shutdown:
        nodes: "{{ hostvars.localhost._talos_run.targets }}"
      register: _shutdown

    - name: Keep the result as a job artifact
      ansible.builtin.set_stats:
        aggregate: false
        data:
          bronze_talos_shutdown:
            stopped: "{{ _shutdown.stopped }}"
      run_once: true
