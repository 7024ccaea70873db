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

    - name: Name the nodes that the inventory lacks
      bronze.talos.talos_clusters:
        find_unknown: true
      run_once: true

- name: Put the nodes back into service
  hosts: "{{ hostvars.localhost._talos_run.targets | default([]) }}"
  order: inventory
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Resume
      block:
        - name: Take the cluster lock
          bronze.talos.talos_lock:

        - name: Uncordon the node, and restore its storage
          ansible.builtin.import_role:
            name: bronze.talos.node_evacuate
            tasks_from: resume

        - name: End the maintenance of an upgrade that stopped here
          bronze.talos.talos_maintenance:
            phase: end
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
