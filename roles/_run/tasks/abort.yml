---
- name: Release the cluster lock
  bronze.talos.talos_lock:
    host: "{{ item }}"
    state: released
  loop: "{{ hostvars.localhost._talos_run.delegates }}"
  run_once: true

- name: Stop after the failure above
  ansible.builtin.fail:
    msg: "The run stopped at: {{ ansible_failed_task.name | default('a failure on another host') }}"
