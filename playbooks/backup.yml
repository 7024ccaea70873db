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

# A cluster that fails does not cost the others their backup.
- name: Back each cluster up
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Save a snapshot of etcd
      bronze.talos.talos_backup:
      when: not talos_verify | default('', true)
      register: _backup

    - name: Check a snapshot
      bronze.talos.talos_verify_snapshot:
      when: _backup is skipped
      register: _verified

    - name: Leave the files' names as a job artifact
      ansible.builtin.set_stats:
        aggregate: false
        data:
          bronze_talos_backup:
            snapshots: >-
              {{ ansible_play_hosts | map('extract', hostvars, '_backup') | reject('skipped') | map(attribute='path') }}
            verified: "{{ ansible_play_hosts | map('extract', hostvars, '_verified') | reject('skipped') }}"
      run_once: true
