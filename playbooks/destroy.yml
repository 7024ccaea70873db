---
- name: Start
  ansible.builtin.import_playbook: _start.yml
  vars:
    _run_playbook: destroy

- name: Check
  ansible.builtin.import_playbook: _check.yml
  vars:
    _run_operation: destroy

- name: Destroy the cluster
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
        - name: Wipe the workers, and then the control planes
          bronze.talos.talos_operation:
            name: destroy
            nodes: "{{ hostvars.localhost._talos_run.targets }}"
          run_once: true
          register: _destroy

        - name: Keep the result as a job artifact
          ansible.builtin.set_stats:
            aggregate: false
            data:
              bronze_talos_destroy:
                wiped: "{{ _destroy.wiped }}"
                lost: "{{ _destroy.lost }}"
          run_once: true
      rescue:
        - name: Stop the run
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: stop

- name: Finish
  ansible.builtin.import_playbook: _finish.yml
  vars:
    _run_playbook: destroy
