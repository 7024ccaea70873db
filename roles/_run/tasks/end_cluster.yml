---
- name: Release the cluster lock
  bronze.talos.talos_lock:
    state: released
  run_once: true

- name: Let the cluster soak before the next one begins
  ansible.builtin.include_tasks: soak.yml
  when: _run_nodes != hostvars.localhost._talos_run.batches | last or talos_soak_last | default(false, true) | bool
  run_once: true
