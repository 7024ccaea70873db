---
- name: Check the cluster, and follow the plan
  # With no control plane, as when the inventory did not parse, localhost is there to fail the run.
  hosts: talos_*{{ '' if groups.talos_controlplane | default([]) else ':localhost' }}
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Read the inventory
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: find

    - name: Replace the secrets, pass by pass
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: operate
      vars:
        _run_operation: rotate
        _run_defers: "{{ not ansible_check_mode }}"

# With hooks, the rotation pauses at each pass that reboots nodes. It has at most four of them.
- name: Run the first pass of reboots, if the rotation has paused
  ansible.builtin.import_playbook: _continue.yml
  vars:
    _run_operation: rotate
    _upgrade_work: rotate

- name: Run the second pass of reboots, if the rotation has paused
  ansible.builtin.import_playbook: _continue.yml
  vars:
    _run_operation: rotate
    _upgrade_work: rotate

- name: Run the third pass of reboots, if the rotation has paused
  ansible.builtin.import_playbook: _continue.yml
  vars:
    _run_operation: rotate
    _upgrade_work: rotate

- name: Run the fourth pass of reboots, if the rotation has paused
  ansible.builtin.import_playbook: _continue.yml
  vars:
    _run_operation: rotate
    _upgrade_work: rotate

- name: Finish
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Release the cluster lock
      bronze.talos.talos_lock:
        state: released

    - name: Keep the result as a job artifact
      ansible.builtin.set_stats:
        aggregate: false
        data:
          bronze_talos_rotate:
            rotated: "{{ hostvars.localhost._talos_run.result.rotated }}"
            skipped: "{{ hostvars.localhost._talos_run.result.skipped_secrets }}"
            finished: "{{ hostvars.localhost._talos_run.result.finished }}"
            proof: "{{ hostvars.localhost._talos_run.result.proof }}"
      run_once: true
