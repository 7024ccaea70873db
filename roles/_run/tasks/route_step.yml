---
- name: Begin the step of the route
  bronze.talos.talos_route:
    phase: begin
    number: "{{ _run_step_number }}"
    nodes: "{{ _run_nodes }}"
  run_once: true
  register: _run_step

- name: Upgrade Talos or Kubernetes
  ansible.builtin.include_tasks: upgrade.yml
  when: _run_step.action == 'upgrade'

- name: Move the CNI's chart, in the order of site.yml
  when: _run_step.action == 'chart'
  vars:
    _talos_targets: "{{ _run_nodes }}"
  block:
    - name: Hand the snapshot to talos_after_backup_tasks before the chart moves
      ansible.builtin.include_tasks: after_backup.yml
      when: talos_after_backup_tasks | default('') is truthy
      run_once: true

    - name: Stop if the hook could not reach its host
      ansible.builtin.fail:
        msg: The hook could not reach the host that it delegates to. The snapshot is kept in talos_backup_dir.
      when: _run_lost | length > 0
      run_once: true

    - name: Update the chart in the control planes' configs
      ansible.builtin.include_role:
        name: bronze.talos.machine_config
      when: inventory_hostname in _run_step.configure

    - name: Roll the chart out
      ansible.builtin.include_role:
        name: bronze.talos.cni
      when: inventory_hostname == _run_nodes[0]

    - name: Export the releases
      bronze.talos.gitops:
        step: export
      run_once: true
