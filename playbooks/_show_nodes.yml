---
# It follows the work of upgrade.yml, reboot.yml, rollback.yml and reinstall.yml, which set _run_playbook.
- name: Show the result
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Show the state of each node
      bronze.talos.talos_info:
        nodes: "{{ hostvars.localhost._talos_run.targets }}"
        brief: true
      run_once: true
      register: _talos_info
      # The work is done, so a status that cannot be shown must not fail the run.
      ignore_errors: true

    - name: Keep the status as a job artifact
      ansible.builtin.set_stats:
        data: "{{ {'bronze_talos_' ~ _run_playbook: _talos_info.clusters | default({})} }}"
        aggregate: false
      run_once: true
