---
- name: Find the node that talos_nodes names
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

    - name: Make sure that the run is about one node
      ansible.builtin.assert:
        that: _run_found.targets | length == 1
        fail_msg: Disks are replaced one at a time. Name one host in talos_nodes.
        quiet: true
      run_once: true

- name: Replace the data disk
  hosts: "{{ hostvars.localhost._talos_run.targets | default([]) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Take the node out, or bring it back with its new disk
      bronze.talos.talos_replace_disk:
      register: _replace_disk

    - name: Keep the result as a job artifact
      ansible.builtin.set_stats:
        aggregate: false
        data:
          bronze_talos_replace_disk:
            state: "{{ _replace_disk.state }}"
      run_once: true
