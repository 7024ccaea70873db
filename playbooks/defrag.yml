---
- name: Check the clusters, and follow the plan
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

    - name: Defragment etcd, and disarm its alarm NOSPACE
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: operate
      vars:
        _run_operation: defrag

    - name: Keep the result as a job artifact
      ansible.builtin.set_stats:
        aggregate: false
        data:
          bronze_talos_defrag:
            sizes: "{{ hostvars.localhost._talos_run.result.sizes }}"
            snapshots: "{{ hostvars.localhost._talos_run.result.snapshots }}"
            defragmented: "{{ hostvars.localhost._talos_run.result.defragmented }}"
            rebooted: "{{ hostvars.localhost._talos_run.result.rebooted }}"
            disarmed: "{{ hostvars.localhost._talos_run.result.disarmed }}"
      run_once: true
