---
# The rescue section of every play between _start.yml and _finish.yml. It leaves no host to the plays in between, and
# _finish.yml fails the run once the finish hook has seen the failure.
- name: Stop
  vars:
    _run: "{{ hostvars.localhost._talos_run | default({}) }}"
    _is_in_cluster: "{{ _run_is_for_cluster | default(false) }}"
    _failed: >-
      {{ _run_failed | default(_run_wave) | default(ansible_play_batch) | map('extract', hostvars)
         | selectattr('ansible_failed_task.name', 'defined') | list }}
  run_once: true
  block:
    - name: Show the state of each node
      bronze.talos.talos_info:
        nodes: "{{ _run_nodes }}"
        brief: true
      when: _run_shows_state | default(false)
      failed_when: false

    - name: Release the cluster lock
      bronze.talos.talos_lock:
        host: "{{ item }}"
        state: released
      loop: "{{ _run.delegates | default([]) | intersect(ansible_play_hosts_all) }}"
      failed_when: false

    - name: Note the failure
      ansible.builtin.set_fact:
        _talos_run:
          current: "{{ _run_nodes[0] if _is_in_cluster else '' }}"
          completed: "{{ _run.delegates[:_run_position] if _is_in_cluster else _others }}"
          failure:
            hosts: "{{ _failed | map(attribute='inventory_hostname') | list or [inventory_hostname] }}"
            task: "{{ _first._upgrade_failed_task | default(_first.ansible_failed_task.name) | default('a failure on another host') }}"
            msg: "{{ _result.msg | default('') }}"
            problems: "{{ _result.problems | default([]) }}"
      vars:
        _others: "{{ ansible_play_batch | difference(_run_failed) if _run_failed is defined else [] }}"
        _first: "{{ _failed | first | default({}) }}"
        _result: "{{ {} if _first.ansible_failed_task.no_log | default(true) else _first.ansible_failed_result }}"
      delegate_to: localhost
      delegate_facts: true
      no_log: true

- name: Let the hosts take part in the end of the run
  ansible.builtin.meta: clear_host_errors

- name: Begin no further node or cluster
  ansible.builtin.meta: end_play
