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

    - name: Wipe the workers, and then the control planes
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: operate
      vars:
        _run_operation: destroy

    - name: Keep the result as a job artifact
      ansible.builtin.set_stats:
        aggregate: false
        data:
          bronze_talos_destroy:
            wiped: "{{ hostvars.localhost._talos_run.result.wiped }}"
            lost: "{{ hostvars.localhost._talos_run.result.lost }}"
      run_once: true
