---
# The last part of every playbook that begins with _start.yml. It also runs after a failure, which it then reports.
- name: Hand the remaining snapshots to talos_after_backup_tasks
  hosts: "{{ _delegates if talos_after_backup_tasks is defined or _with_hook | length > 0 else [] }}"
  gather_facts: false
  strategy: linear
  tags: always
  vars:
    _delegates: "{{ hostvars.localhost._talos_start.delegates | default([]) }}"
    _with_hook: "{{ _delegates | map('extract', hostvars | default({})) | selectattr('talos_after_backup_tasks', 'defined') }}"
  tasks:
    - name: Run the after-backup hook
      block:
        - name: Hand the snapshots over
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: after_backup
      rescue:
        - name: Let the other clusters go on
          ansible.builtin.set_fact:
            _run_has_failed: true

    - name: Stop the run if a cluster has failed
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: stop_if_failed

    # Ansible drops a host whose hook includes a missing file, although it is rescued, and would end the run with success.
    - name: Go on to the finish of a run that had failed before
      when: hostvars.localhost._talos_run.failure is defined
      block:
        - name: Bring the hosts back
          ansible.builtin.meta: clear_host_errors

        - name: Keep them from going on with their hooks
          ansible.builtin.meta: end_play

- name: Finish
  hosts: "{{ hostvars.localhost._talos_start.delegates | default([]) }}"
  gather_facts: false
  strategy: linear
  tags: always
  tasks:
    - name: Sum the run up
      bronze.talos.talos_run:
        phase: finish
        playbook: "{{ _run_playbook }}"
        failure: "{{ _run.failure | default({}) }}"
        completed: "{{ _run.completed | default(_run.delegates) | default([]) }}"
        current: "{{ _run.current | default(omit, true) }}"
      vars:
        _run: "{{ hostvars.localhost._talos_run }}"
      run_once: true
      register: _run_finished

    - name: Keep the outcome as a job artifact
      ansible.builtin.set_stats:
        data:
          bronze_talos_result: "{{ _run_finished.result }}"
        aggregate: false
      run_once: true

- name: Run the finish hook
  hosts: "{{ hostvars[_delegate]._run_finished.hooks | default({}) | list }}"
  serial: 1
  gather_facts: false
  strategy: linear
  tags: always
  vars:
    _delegate: "{{ hostvars.localhost._talos_start.delegates[0] | default('localhost') }}"
  tasks:
    - name: Run the finish hook
      block:
        - name: Run the tasks of talos_finish_tasks
          ansible.builtin.include_tasks:
            file: "{{ _run_finished.hooks[inventory_hostname] }}"
            apply:
              delegate_to: localhost
          vars:
            talos_run: "{{ hostvars.localhost._talos_start.run | default({}) }}"
            talos_result: "{{ _run_finished.result }}"
      rescue:
        - name: Let the other clusters' hooks run before the failure is reported
          ansible.builtin.set_fact:
            _talos_run: "{{ {'failure': _failure} | combine(hostvars.localhost._talos_run) }}"
          vars:
            _failure: {hosts: ["{{ inventory_hostname }}"], task: talos_finish_tasks}
          delegate_to: localhost
          delegate_facts: true

- name: Report the failure
  hosts: "{{ hostvars.localhost._talos_run.failure.hosts | default([]) }}"
  gather_facts: false
  strategy: linear
  tags: always
  tasks:
    - name: Stop after the failure above
      ansible.builtin.fail:
        msg: "The run stopped at: {{ hostvars.localhost._talos_run.failure.task }}"
