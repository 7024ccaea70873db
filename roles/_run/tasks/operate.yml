---
- name: Run the operation up to its next rollout
  block:
    - name: Check the clusters, and follow the plan
      bronze.talos.talos_operation:
        name: "{{ _run_operation }}"
        nodes: "{{ hostvars.localhost._talos_run.targets }}"
        defer_rollouts: "{{ _run_defers | default(true) }}"
      run_once: true
      register: _run_found
      # Before its waves, an upgrade only pulls the installer and saves a snapshot. That does not change this host.
      changed_when: _run_found.changed and not (_run_operation == 'upgrade' and _run_found.paused)

    - name: Publish the hosts that have work
      ansible.builtin.import_tasks: publish.yml

    - name: Hold the cluster lock through the waves
      bronze.talos.talos_lock:
        host: "{{ item }}"
      loop: "{{ _run_found.delegates if _run_found.waves else [] }}"
      run_once: true
  rescue:
    - name: Stop the run
      ansible.builtin.import_tasks: abort.yml
