---
# All of reboot.yml, rollback.yml and reinstall.yml for one cluster, and the first half of an upgrade.
- name: Check the cluster, and follow the plan up to its waves
  bronze.talos.talos_operation:
    name: "{{ _run_operation }}"
    nodes: "{{ _run_nodes }}"
    defer_rollouts: true
  run_once: true
  register: _run_result
  # Before its waves, an upgrade only pulls the installer and saves a snapshot. That does not change this host.
  changed_when: _run_result.changed and not (_run_operation == 'upgrade' and _run_result.paused)

- name: Hand the snapshot to talos_after_backup_tasks before any node goes down
  ansible.builtin.include_tasks: after_backup.yml
  when: talos_after_backup_tasks | default('') is truthy
  run_once: true

- name: Maintain the nodes
  ansible.builtin.import_tasks: maintain.yml
