---
- name: Start
  ansible.builtin.import_playbook: _start.yml
  vars:
    _run_playbook: "{{ 'verify' if talos_verify | default('', true) else 'backup' }}"

- name: Check
  ansible.builtin.import_playbook: _check.yml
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
      rescue:
        - name: Let the other clusters go on
          ansible.builtin.set_fact:
            _run_has_failed: true

# Ansible drops a host whose hook cannot reach the machine that it delegates to, such as a NAS, and ends a playbook that
# has lost all hosts of a play. So this play has one spare host, which brings those hosts back for the finish hook.
- name: Hand each snapshot to talos_after_backup_tasks
  hosts: "{{ _delegates + _spare if _delegates | length > 0 and _has_hook else [] }}"
  gather_facts: false
  strategy: linear
  vars:
    _delegates: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
    _spare: "{{ (hostvars.localhost._talos_run.targets | reject('in', _delegates) | list + ['localhost'])[:1] }}"
    _has_hook: >-
      {{ talos_after_backup_tasks is defined
         or _delegates | map('extract', hostvars) | selectattr('talos_after_backup_tasks', 'defined') | list | length > 0 }}
  tasks:
    - name: Run the hook
      when: inventory_hostname in _delegates
      block:
        - name: Hand the snapshot over
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: after_backup
      rescue:
        - name: Let the other clusters go on
          ansible.builtin.set_fact:
            _run_has_failed: true

    - name: Note the hosts that Ansible has dropped
      ansible.builtin.set_fact:
        _run_has_failed: true
        ansible_failed_task: {name: Run the tasks of talos_after_backup_tasks, no_log: false}
        ansible_failed_result:
          msg: The hook could not reach the host that it delegates to. The snapshot is kept in talos_backup_dir.
      delegate_to: "{{ item }}"
      delegate_facts: true
      loop: "{{ _delegates | difference(ansible_play_batch) }}"
      when: hostvars[item]._run_has_failed is undefined
      run_once: true

    - name: Bring them back
      ansible.builtin.meta: clear_host_errors

    - name: Keep them from going on with their hooks
      ansible.builtin.meta: end_play

- name: Report
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Report
      run_once: true
      vars:
        _hosts: "{{ ansible_play_hosts_all | map('extract', hostvars) }}"
        _backups: "{{ _hosts | map(attribute='_backup', default={'skipped': true}) }}"
        _checks: "{{ _hosts | map(attribute='_verified', default={'skipped': true}) }}"
        _failed: "{{ _hosts | selectattr('_run_has_failed', 'defined') }}"
      block:
        - name: Show all clusters in one table
          bronze.talos.talos_backup_summary:
            clusters: "{{ _hosts | map(attribute='talos_cluster_name', default='') }}"
            saved: "{{ _backups }}"
            verified: "{{ _checks }}"
            failed: "{{ _hosts | map(attribute='_run_has_failed', default=false) }}"
          when: ansible_play_hosts_all | length > 1

        - name: Leave the files' names as a job artifact
          ansible.builtin.set_stats:
            aggregate: false
            data:
              bronze_talos_backup:
                snapshots: "{{ _backups | select('succeeded') | reject('skipped') | map(attribute='path') }}"
                verified: "{{ _checks | select('succeeded') | reject('skipped') }}"
                errors: >-
                  {{ dict(_failed | map(attribute='inventory_hostname')
                          | zip(_failed | map(attribute='ansible_failed_result.msg', default=''))) }}

    - name: Stop the run if a cluster has failed
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: stop_if_failed

- name: Finish
  ansible.builtin.import_playbook: _finish.yml
  vars:
    _run_playbook: "{{ 'verify' if talos_verify | default('', true) else 'backup' }}"
