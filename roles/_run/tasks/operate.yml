---
- name: Check the cluster, and follow the plan
  bronze.talos.talos_operation:
    name: "{{ _run_operation }}"
    nodes: "{{ _run_nodes }}"
    defer_rollouts: "{{ _run_defers | default(true) }}"
  run_once: true
  register: _run_result

- name: Hold the cluster lock through the waves
  bronze.talos.talos_lock:
  when: _run_result.waves | length > 0
  run_once: true
