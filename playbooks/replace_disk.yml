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
      vars:
        _run_needs_named_nodes: true

    - name: Take the node out, or find its new disk
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: operate
      vars:
        _run_operation: replace_disk
        _run_defers: "{{ not ansible_check_mode }}"

- name: Reboot the node, and put its new disk to use
  ansible.builtin.import_playbook: _continue.yml
  vars:
    _run_operation: replace_disk

- name: Finish
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Release the cluster lock
      bronze.talos.talos_lock:
        state: released

    - name: Keep the result as a job artifact
      ansible.builtin.set_stats:
        aggregate: false
        data:
          bronze_talos_replace_disk:
            state: "{{ hostvars.localhost._talos_run.result.state }}"
      run_once: true
