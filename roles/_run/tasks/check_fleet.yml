---
- name: Plan the operation for every cluster
  bronze.talos.talos_operation:
    name: "{{ _run_operation }}"
    nodes: "{{ _run_found.targets }}"
    plan_only: true
  run_once: true
  register: _run_planned

- name: Tell the following plays which clusters have no work
  ansible.builtin.set_fact:
    _talos_run: "{{ hostvars.localhost._talos_run | combine({'idle': _run_planned.idle}) }}"
  delegate_to: localhost
  delegate_facts: true
  run_once: true
