---
- name: Start
  ansible.builtin.import_playbook: _start.yml
  vars:
    _run_playbook: shutdown

- name: Check
  ansible.builtin.import_playbook: _check.yml
  vars:
    _run_needs_named_nodes: "{{ talos_nodes | default(none) is truthy }}"

- name: Shut down
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  serial: 1
  order: inventory
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _run_is_for_cluster: true
  tasks:
    - name: Work on the cluster
      block:
        - name: Make sure that the run is about one cluster
          ansible.builtin.assert:
            that: ansible_play_hosts_all | length == 1
            fail_msg: Choose one cluster with -e talos_clusters=NAME.
            quiet: true

        - name: Quiesce the storage and the databases, and switch the machines off
          bronze.talos.talos_shutdown:
            nodes: "{{ hostvars.localhost._talos_run.targets }}"
          register: _shutdown

        - name: Keep the result as a job artifact
          ansible.builtin.set_stats:
            aggregate: false
            data:
              bronze_talos_shutdown:
                stopped: "{{ _shutdown.stopped }}"
          run_once: true
      rescue:
        - name: Stop the run
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: stop

- name: Finish
  ansible.builtin.import_playbook: _finish.yml
  vars:
    _run_playbook: shutdown
