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
        fail_msg: Choose one cluster's hosts with --limit.
        quiet: true
      run_once: true

- name: Destroy the cluster
  hosts: "{{ hostvars.localhost._talos_run.leads | default([]) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Wipe the workers, and then the control planes
      bronze.talos.talos_destroy:
        nodes: "{{ hostvars.localhost._talos_run.targets }}"
      register: _destroy

    - name: Keep the result as a job artifact
      ansible.builtin.set_stats:
        aggregate: false
        data:
          bronze_talos_destroy:
            wiped: "{{ _destroy.wiped }}"
            lost: "{{ _destroy.lost }}"
      run_once: true
