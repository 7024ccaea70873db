---
- name: Find the clusters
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

- name: Start each cluster up
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Wait for the machines, and undo the shutdown
      bronze.talos.talos_startup:
        nodes: "{{ hostvars.localhost._talos_run.targets }}"
      register: _startup

    - name: Keep the result as a job artifact
      ansible.builtin.set_stats:
        aggregate: false
        data:
          bronze_talos_startup:
            started: "{{ ansible_play_hosts | map('extract', hostvars, ['_startup', 'started']) | flatten }}"
      run_once: true
