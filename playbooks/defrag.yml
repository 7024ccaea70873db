---
- name: Start
  ansible.builtin.import_playbook: _start.yml
  vars:
    _run_playbook: defrag

- name: Check
  ansible.builtin.import_playbook: _check.yml
  vars:
    _run_operation: defrag

- name: Defragment one cluster at a time
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  serial: 1
  order: inventory
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _run_is_for_cluster: true
    _run_operation: defrag
  tasks:
    - name: Work on the cluster
      block:
        - name: Defragment etcd, and disarm its alarm NOSPACE
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: operate

        - name: Keep the results so far as a job artifact
          ansible.builtin.set_stats:
            aggregate: false
            data:
              bronze_talos_defrag:
                sizes: "{{ _results | map(attribute='sizes') | combine }}"
                snapshots: "{{ _results | map(attribute='snapshots') | flatten }}"
                defragmented: "{{ _results | map(attribute='defragmented') | flatten }}"
                rebooted: "{{ _results | map(attribute='rebooted') | flatten }}"
                disarmed: "{{ _results | map(attribute='disarmed') | flatten }}"
          vars:
            _done: "{{ ansible_play_hosts_all[: ansible_play_hosts_all.index(inventory_hostname) + 1] }}"
            _results: "{{ _done | map('extract', hostvars, '_run_result') }}"

        - name: Release the lock, and let the cluster soak
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: end_cluster
      rescue:
        - name: Stop the run
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: stop

- name: Finish
  ansible.builtin.import_playbook: _finish.yml
  vars:
    _run_playbook: defrag
