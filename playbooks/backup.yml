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
        _run_carries_on: true

# A cluster that fails does not cost the others their backup.
- name: Back each cluster up
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Back up
      block:
        - name: Require valid variables
          ansible.builtin.assert:
            that: inventory_hostname not in _run_found.errors
            fail_msg: "{{ _run_found.errors[inventory_hostname] }}"
          when: inventory_hostname in _run_found.errors

        - name: Save a snapshot of etcd
          bronze.talos.talos_backup:
          when: not talos_verify | default('', true)
          register: _backup

        - name: Check a snapshot
          bronze.talos.talos_verify_snapshot:
          when: _backup is skipped
          register: _verified
      always:
        - name: Leave the files' names as a job artifact
          ansible.builtin.set_stats:
            aggregate: false
            data:
              bronze_talos_backup:
                snapshots: "{{ _backups | select('succeeded') | reject('skipped') | map(attribute='path') }}"
                verified: "{{ _checks | select('succeeded') | reject('skipped') }}"
                errors: >-
                  {{ _run_found.errors | combine(
                       dict(_hosts | zip(_backups | map(attribute='msg', default='')) | selectattr('1')),
                       dict(_hosts | zip(_checks | map(attribute='msg', default='')) | selectattr('1'))) }}
          vars:
            _hosts: "{{ ansible_play_hosts_all }}"
            _backups: "{{ _hosts | map('extract', hostvars) | map(attribute='_backup', default={'skipped': true}) }}"
            _checks: "{{ _hosts | map('extract', hostvars) | map(attribute='_verified', default={'skipped': true}) }}"
          run_once: true
