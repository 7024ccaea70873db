---
- name: Start
  ansible.builtin.import_playbook: _start.yml
  vars:
    _run_playbook: rotate

- name: Check
  ansible.builtin.import_playbook: _check.yml
  vars:
    _run_operation: rotate

- name: Rotate
  hosts: "{{ hostvars.localhost._talos_run.batches | default([]) | flatten }}"
  serial: "{{ hostvars.localhost._talos_run.batches | default([]) | map('length') }}"
  order: inventory
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _run_is_for_cluster: true
    _run_operation: rotate
    _upgrade_work: rotate
    _run_defers: "{{ not ansible_check_mode }}"
  tasks:
    - name: Work on the cluster
      block:
        - name: Replace the secrets, pass by pass
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: operate

        # With hooks, the rotation pauses at each pass that reboots nodes. It has at most four of them.
        - name: Run the passes of reboots
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: rotation_pass
          loop: [1, 2, 3, 4]
          loop_control:
            loop_var: _run_pass
          when: _run_result.paused

        - name: Keep the result as a job artifact
          ansible.builtin.set_stats:
            aggregate: false
            data:
              bronze_talos_rotate:
                rotated: "{{ _run_result.rotated }}"
                skipped: "{{ _run_result.skipped_secrets }}"
                finished: "{{ _run_result.finished }}"
                proof: "{{ _run_result.proof }}"
          run_once: true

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
    _run_playbook: rotate
