---
# The first part of every playbook that changes a cluster. The importing playbook gives its name in _run_playbook.
- name: Start {{ _run_playbook | default('the run') }}
  # With no control plane, as when the inventory did not parse, localhost is there to fail the run.
  hosts: talos_*{{ '' if groups.talos_controlplane | default([]) else ':localhost' }}
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Make sure that the tags select this playbook
      bronze.talos.talos_tags:
        stages: "{{ _talos_stages | default([]) }}"
      run_once: true
      register: _talos_tags
      tags: always

    - name: Refuse to run a stage without its checks
      ansible.builtin.fail:
        msg: The checks and the cluster lock have the tag `always`, and no stage runs without them. Do not skip it.
      when: "'always' in ansible_skip_tags"
      run_once: true
      # With the tag of a skipped stage, this task would be skipped too.
      tags: ["{{ _talos_stages | default([]) | difference(ansible_skip_tags) }}"]

    - name: Start
      tags: always
      block:
        - name: Find the hooks of the run
          bronze.talos.talos_run:
            phase: start
            playbook: "{{ _run_playbook }}"
          when: _talos_tags.selected
          run_once: true
          register: _run_started

        - name: Forget the failures that earlier plays have rescued
          ansible.builtin.set_fact:
            ansible_failed_task: {}
          run_once: true

        # A fact on localhost rather than groups: --limit cannot hide it, and the next playbook replaces it whole.
        - name: Tell the following plays that the run has started
          ansible.builtin.set_fact:
            _talos_start: "{{ _run_started }}"
            _talos_run: "{{ {'pattern': _pattern} if _talos_tags.selected else {} }}"
          vars:
            _pattern: "{{ 'talos_*' if groups.talos_controlplane | default([]) else 'talos_*:localhost' }}"
          delegate_to: localhost
          delegate_facts: true
          run_once: true
      rescue:
        - name: Leave only the finish to run
          ansible.builtin.set_fact:
            _talos_start: "{{ _run_started | combine({'hooks': {}}) }}"
            _talos_run: {}
          delegate_to: localhost
          delegate_facts: true

        - name: Stop the run
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: stop

- name: Run the start hook
  hosts: "{{ hostvars.localhost._talos_start.hooks | default({}) | list }}"
  serial: 1
  gather_facts: false
  strategy: linear
  tags: always
  tasks:
    - name: Run the start hook
      block:
        - name: Run the tasks of talos_start_tasks
          ansible.builtin.include_tasks:
            file: "{{ hostvars.localhost._talos_start.hooks[inventory_hostname] }}"
            apply:
              delegate_to: localhost
          vars:
            talos_run: "{{ hostvars.localhost._talos_start.run }}"

        - name: Forget a failure that the hook has rescued
          ansible.builtin.set_fact:
            ansible_failed_task: {}
      rescue:
        - name: Stop the run
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: stop
