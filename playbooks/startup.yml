---
- name: Start
  ansible.builtin.import_playbook: _start.yml
  vars:
    _run_playbook: startup

- name: Check
  ansible.builtin.import_playbook: _check.yml
  vars:
    _run_needs_named_nodes: "{{ talos_nodes | default(none) is truthy }}"

# The clusters start side by side, and one that fails does not keep the others off.
- name: Find the machines to switch on
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Look at the cluster
      block:
        - name: Find the machines that have talos_power_on_tasks, and are off
          bronze.talos.talos_machines_off:
            nodes: "{{ hostvars.localhost._talos_run.targets }}"
          register: _startup_off
      rescue:
        - name: Let the other clusters go on
          ansible.builtin.set_fact:
            _run_has_failed: true

- name: Switch the machines on
  hosts: "{{ [] if ansible_check_mode else _machines | list }}"
  gather_facts: false
  strategy: linear
  vars:
    _machines: >-
      {{ hostvars.localhost._talos_run.delegates | default([]) | map('extract', hostvars | default({}))
         | map(attribute='_startup_off.machines', default={}) | combine }}
  tasks:
    - name: Switch the machine on
      block:
        - name: Run the tasks of talos_power_on_tasks
          ansible.builtin.include_tasks:
            file: "{{ _machines[inventory_hostname].tasks }}"
            apply:
              delegate_to: localhost
              # Or else a jump host that is down would take this host out of the run, and it may be the delegate.
              ignore_unreachable: true
          vars:
            talos_mac_addresses: "{{ _machines[inventory_hostname].macs }}"
      rescue:
        # The machine may come on all the same, or be one that the cluster can do without.
        - name: Leave it to the wait for the machines whether the run fails
          ansible.builtin.set_fact:
            _startup_hook_failed: true

    # Ansible drops a host whose hook includes a missing file, although it is rescued, and would end the run with success.
    - name: Keep all hosts in the run
      ansible.builtin.meta: clear_host_errors

- name: Start each cluster up
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Start the cluster up
      block:
        - name: Wait for the machines, and undo the shutdown
          bronze.talos.talos_startup:
            nodes: "{{ hostvars.localhost._talos_run.targets }}"
          when: _startup_off is succeeded
          register: _startup
      rescue:
        - name: Let the other clusters go on
          ansible.builtin.set_fact:
            _run_has_failed: true

    - name: Keep the result as a job artifact
      ansible.builtin.set_stats:
        aggregate: false
        data:
          bronze_talos_startup:
            started: "{{ _delegates | map(attribute='_startup.started', default=[]) | flatten }}"
            were_off: "{{ _off }}"
            power_on_failed: >-
              {{ _off | map('extract', hostvars) | selectattr('_startup_hook_failed', 'defined') | map(attribute='inventory_hostname') }}
      vars:
        _delegates: "{{ ansible_play_hosts | map('extract', hostvars) }}"
        _off: "{{ _delegates | map(attribute='_startup_off.machines', default={}) | combine | list }}"
      run_once: true

    - name: Stop the run if a cluster has failed
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: stop_if_failed

- name: Finish
  ansible.builtin.import_playbook: _finish.yml
  vars:
    _run_playbook: startup
