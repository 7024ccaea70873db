---
# One host of the cluster includes this file.
- name: Find the snapshots that this run has saved
  bronze.talos.talos_new_snapshots:
  register: _run_snapshots

- name: Run the after-backup hook
  block:
    - name: Run the tasks of talos_after_backup_tasks
      ansible.builtin.include_tasks:
        file: "{{ _run_snapshot.tasks }}"
        apply:
          delegate_to: localhost
          # Or else a failure that the hook rescues would stop the cluster's other hosts.
          any_errors_fatal: false
      loop: "{{ _run_snapshots.snapshots }}"
      loop_control:
        loop_var: _run_snapshot
        label: "{{ _run_snapshot.file }}"
      vars:
        talos_snapshot_file: "{{ _run_snapshot.file }}"
        talos_snapshot_checksum: "{{ _run_snapshot.checksum }}"

    - name: Forget a failure that the hook has rescued
      ansible.builtin.set_fact:
        ansible_failed_task: {}
      when: _run_snapshots.snapshots | length > 0
  rescue:
    - name: Report the failure of talos_after_backup_tasks
      ansible.builtin.fail:
        msg: talos_after_backup_tasks has failed. The snapshot is kept in talos_backup_dir.
