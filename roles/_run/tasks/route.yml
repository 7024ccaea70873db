---
# The upgrade of one cluster: in one step, or with multi_step along its route.
- name: Plan the route, and check its steps
  bronze.talos.talos_route:
    phase: plan
    nodes: "{{ _run_nodes }}"
  when: "'multi_step' in talos_allow | default('') | string | lower"
  run_once: true
  register: _run_route

- name: Upgrade
  ansible.builtin.include_tasks: "{{ 'route_step.yml' if _run_route.numbers is defined else 'upgrade.yml' }}"
  loop: "{{ _run_route.numbers | default([1]) }}"
  loop_control:
    loop_var: _run_step_number
