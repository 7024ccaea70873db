---
# The last part of every playbook that begins with _start.yml. It also runs after a failure, which it then reports.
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

    - name: Run the tasks of talos_finish_tasks
      ansible.builtin.include_tasks:
        file: "{{ _run_finished.hooks[inventory_hostname] }}"
        apply:
          delegate_to: localhost
      vars:
        talos_run: "{{ hostvars.localhost._talos_start.run | default({}) }}"
        talos_result: "{{ _run_finished.result }}"
      when: inventory_hostname in _run_finished.hooks

- name: Report the failure
  hosts: "{{ hostvars.localhost._talos_run.failure.hosts | default([]) }}"
  gather_facts: false
  strategy: linear
  tags: always
  tasks:
    - name: Stop after the failure above
      ansible.builtin.fail:
        msg: "The run stopped at: {{ hostvars.localhost._talos_run.failure.task }}"
