---
- name: Check each route, and select its first step
  bronze.talos.talos_route:
    phase: plan
    nodes: "{{ _run_found.targets }}"
  when: _run_operation == 'upgrade'
  run_once: true
  register: _run_route

- name: Plan the operation for every cluster
  bronze.talos.talos_operation:
    name: "{{ _run_operation }}"
    nodes: "{{ _run_found.targets }}"
    plan_only: true
  run_once: true
  register: _run_planned

- name: Return to the inventory's versions
  bronze.talos.talos_route:
    phase: end
    nodes: "{{ _run_found.targets }}"
  when: _run_operation == 'upgrade'
  run_once: true

- name: Tell the following plays which clusters have no work
  ansible.builtin.set_fact:
    _talos_run: "{{ hostvars.localhost._talos_run | combine({'idle': _idle}) }}"
  vars:
    _idle: "{{ _run_planned.idle | difference(_run_route.routes | default({}) | list) }}"
  delegate_to: localhost
  delegate_facts: true
  run_once: true
