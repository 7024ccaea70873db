---
- name: Apply the machine configs
  bronze.talos.talos_patch_together:
    nodes: "{{ _workers }}"
  vars:
    _workers: "{{ hostvars.localhost._talos_run.together | intersect(_run_nodes) }}"
  when: _workers | length > 0
  run_once: true
  # The next task gives each host its own result.
  changed_when: false
  failed_when: _run_together.failures is not defined
  register: _run_together

- name: Change the node without a reboot
  ansible.builtin.assert:
    that: inventory_hostname not in _run_together.failures
    fail_msg: "{{ _run_together.failures[inventory_hostname] | default('It failed.') }}"
    quiet: true
  when: inventory_hostname in hostvars.localhost._talos_run.together
  changed_when: inventory_hostname in _run_together.hosts
