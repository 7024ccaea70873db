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
