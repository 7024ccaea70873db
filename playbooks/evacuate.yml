---
- name: Find the nodes that talos_nodes names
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
        _run_needs_named_nodes: true

    - name: Check that the cluster can do without all of them together
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: operate
      vars:
        _run_operation: evacuate

- name: Take the nodes out of service, one at a time
  hosts: "{{ hostvars.localhost._talos_run.targets | default([]) }}"
  serial: 1
  order: inventory
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Evacuate
      block:
        - name: Move replicas and pods off the node
          ansible.builtin.import_role:
            name: bronze.talos.node_evacuate
          vars:
            node_evacuate_allow_dead: true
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
