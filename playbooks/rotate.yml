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
        fail_msg: Rotate one cluster at a time. Choose that cluster's hosts with --limit.
        quiet: true
      run_once: true

- name: Rotate the cluster's secrets
  hosts: "{{ hostvars.localhost._talos_run.leads | default([]) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Replace the secrets, pass by pass
      bronze.talos.talos_rotate:
        nodes: "{{ hostvars.localhost._talos_run.targets }}"
      register: _rotation

    - name: Give the outcome to AWX as the job's artifact
      ansible.builtin.set_stats:
        data:
          bronze_talos_rotate:
            rotated: "{{ _rotation.rotated }}"
            skipped: "{{ _rotation.skipped_secrets }}"
            finished: "{{ _rotation.finished }}"
            proof: "{{ _rotation.proof }}"
        aggregate: false
